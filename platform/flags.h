// Builds Options from command-line flags, for programs that use gflags.

#ifndef OARLOCK_PLATFORM_FLAGS_H_
#define OARLOCK_PLATFORM_FLAGS_H_

#include "oarlock/platform/options.h"

namespace oarlock {

// Returns the options that the gflags of the same names hold. A flag that was not set takes its
// value from the environment variable FLAGS_<name>. Call this after gflags::ParseCommandLineFlags.
// Throws kInvalidOption for a wrong value.
Options OptionsFromFlags();

namespace internal {

// Registers a gflag for each option whose name no flag of the program has. It defines no symbol, so
// it cannot clash with a host's own flags when the program is linked.
void AddMissingOptionFlags();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_FLAGS_H_
