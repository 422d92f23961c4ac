#ifndef OARLOCK_PLATFORM_VALUE_RANGE_H_
#define OARLOCK_PLATFORM_VALUE_RANGE_H_

#include <cstdint>
#include <limits>

namespace oarlock {

// A set of floats: zero, and those from `low` to `high` whose magnitude is `tiniest` or more. It
// never holds a NaN. The default is every finite float.
struct ValueRange {
  float low = std::numeric_limits<float>::lowest();
  float high = std::numeric_limits<float>::max();
  float tiniest = 0;

  static constexpr ValueRange UpTo(float magnitude) { return {-magnitude, magnitude}; }

  bool Contains(const ValueRange& other) const {
    return low <= other.low && other.high <= high && tiniest <= other.tiniest;
  }
};

namespace internal {

// The least range that holds the values. If one is NaN, so is a bound, and no range contains it.
ValueRange RangeOf(const float* values, int64_t count);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_VALUE_RANGE_H_
