#ifndef OARLOCK_TOOLS_C_API_OPTIONS_H_
#define OARLOCK_TOOLS_C_API_OPTIONS_H_

#include "oarlock/framework/core/attribute.h"
#include "oarlock/platform/options.h"

namespace oarlock::c_api {

// It takes the names and the spellings of the flags. It cannot leave that to gflags, whose values
// are global. Throws kInvalidOption.
Options OptionsOf(const AttributeMap& map);

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_C_API_OPTIONS_H_
