// The scan compares floats by their bits. As signed integers the positive ones are in order, and as
// unsigned integers the negative ones are in order of magnitude. NaNs come after infinity in both.

#include "oarlock/platform/value_range.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "oarlock/platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/simd_value_range.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef OARLOCK_PLATFORM_SIMD_VALUE_RANGE_CC_
#define OARLOCK_PLATFORM_SIMD_VALUE_RANGE_CC_
namespace oarlock::internal {

constexpr uint32_t kSignBit = 0x80000000;

struct BitExtremes {
  int32_t positive = 0;
  uint32_t negative = kSignBit;
  uint32_t below_tiniest = ~kSignBit;  // One less than a magnitude, so that zero wraps to the top.

  void Merge(const BitExtremes& other) {
    positive = std::max(positive, other.positive);
    negative = std::max(negative, other.negative);
    below_tiniest = std::min(below_tiniest, other.below_tiniest);
  }
};

}  // namespace oarlock::internal
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

BitExtremes ScanBits(const float* values, int64_t count) {
  constexpr hn::ScalableTag<float> kFloats;
  constexpr hn::ScalableTag<int32_t> kSigned;
  constexpr hn::ScalableTag<uint32_t> kUnsigned;
  constexpr int64_t kLanes = hn::MaxLanes(kFloats);
  auto positive = hn::Zero(kSigned);
  auto negative = hn::Zero(kUnsigned);
  auto below_tiniest = hn::Set(kUnsigned, ~kSignBit);
  const auto take = [&](auto value) HWY_ATTR {
    positive = hn::Max(positive, hn::BitCast(kSigned, value));
    negative = hn::Max(negative, hn::BitCast(kUnsigned, value));
    const auto magnitude = hn::BitCast(kUnsigned, hn::Abs(value));
    below_tiniest = hn::Min(below_tiniest, hn::Sub(magnitude, hn::Set(kUnsigned, 1)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) take(hn::LoadU(kFloats, values + i));
  if (i < count) take(hn::LoadN(kFloats, values + i, count - i));
  return {hn::ReduceMax(kSigned, positive), hn::ReduceMax(kUnsigned, negative),
          hn::ReduceMin(kUnsigned, below_tiniest)};
}

}  // namespace oarlock::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal {

HWY_EXPORT(ScanBits);

ValueRange RangeOf(const float* values, int64_t count) {
  BitExtremes all;
  std::mutex mutex;
  ParallelFor(count, 2 * GrainFor(1), [&](int64_t begin, int64_t end) {
    const BitExtremes part = HWY_DYNAMIC_DISPATCH(ScanBits)(values + begin, end - begin);
    const std::scoped_lock lock(mutex);
    all.Merge(part);
  });
  constexpr auto kInfinity = std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity());
  return {std::bit_cast<float>(all.negative), std::bit_cast<float>(all.positive),
          std::bit_cast<float>(std::min(all.below_tiniest + 1, kInfinity))};
}

}  // namespace oarlock::internal
#endif
