// Recognises the formats that users may mistake for one that Oarlock reads.

#ifndef OARLOCK_PLATFORM_FILE_FORMATS_H_
#define OARLOCK_PLATFORM_FILE_FORMATS_H_

#include <string_view>

namespace oarlock::internal {

// Throws if `head`, the start of a file, is in another well-known format. The message names that
// format, and says that the file should be `wanted`, such as "an ONNX model".
void RefuseOtherFormat(std::string_view head, std::string_view wanted);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_FILE_FORMATS_H_
