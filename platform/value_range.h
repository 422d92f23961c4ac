// ValueRange, with which a kernel states the f32 values for which it is accurate.

#ifndef OARLOCK_PLATFORM_VALUE_RANGE_H_
#define OARLOCK_PLATFORM_VALUE_RANGE_H_

#include <cstdint>
#include <limits>

namespace oarlock {

// A set of floats. It holds zero, and the values from `low` to `high` whose magnitude is at least
// `tiniest`. It never holds NaN. The default is every finite float.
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

// Returns the smallest range that holds all the values. If one of them is NaN, so is a bound of the
// result, and then no range contains the result.
ValueRange RangeOf(const float* values, int64_t count);
ValueRange RangeOfBf16(const uint16_t* values, int64_t count);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_VALUE_RANGE_H_
