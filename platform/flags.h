#ifndef OARLOCK_PLATFORM_FLAGS_H_
#define OARLOCK_PLATFORM_FLAGS_H_

#include "oarlock/platform/options.h"

namespace oarlock {

// Options from the gflags of the same names. A flag that was not set takes FLAGS_<name> from the
// environment. Call this after gflags::ParseCommandLineFlags. Throws kInvalidOption.
Options OptionsFromFlags();

}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_FLAGS_H_
