// Converts an option's default to the type of its flag.

#ifndef OARLOCK_PLATFORM_FLAG_DEFAULTS_H_
#define OARLOCK_PLATFORM_FLAG_DEFAULTS_H_

#include <concepts>
#include <string>

#include "oarlock/platform/options.h"

namespace oarlock::internal {

auto AsFlag(std::integral auto value) { return value; }
// The only optional one is plan_cache_capacity, whose flag shows a Session's default.
inline int AsFlag(std::optional<int> capacity) { return capacity.value_or(64); }
inline std::string AsFlag(const std::vector<std::string>& names) { return Join(names, ","); }
inline std::string AsFlag(Isa isa) { return std::string(ToString(isa)); }
inline std::string AsFlag(Precision precision) {
  return precision == Precision::kF32 ? "f32" : "bf16";
}

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_FLAG_DEFAULTS_H_
