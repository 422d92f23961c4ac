// Paddle's names and numbers for its dtypes.

#ifndef OARLOCK_FRAMEWORK_PADDLE_READER_DTYPES_H_
#define OARLOCK_FRAMEWORK_PADDLE_READER_DTYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "oarlock/platform/dtype.h"

namespace oarlock::internal::paddle {

// Returns the name of a dtype that the older format and the parameters file give by number.
std::string DTypeName(int64_t code);

// Returns nothing for a dtype that Oarlock lacks.
std::optional<DType> DTypeNamed(std::string_view name);

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_READER_DTYPES_H_
