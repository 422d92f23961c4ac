// Names the built-in backends, for hosts that add kernels to them or select them.

#ifndef OARLOCK_KERNELS_BACKEND_NAMES_H_
#define OARLOCK_KERNELS_BACKEND_NAMES_H_

#include <string_view>

namespace oarlock {

// These are in the order in which their kernels are asked.
inline constexpr std::string_view kTunedBackend = "tuned";    // Its priority is 101.
inline constexpr std::string_view kOnednnBackend = "onednn";  // Its priority is 100.
inline constexpr std::string_view kNativeBackend = "native";  // Its priority is 0.

}  // namespace oarlock

#endif  // OARLOCK_KERNELS_BACKEND_NAMES_H_
