// Implements RangeOf with a vectorised scan that compares floats by their bits. Read as signed
// integers, positive floats are in order. Read as unsigned integers, negative floats are in order
// of magnitude. In both orders NaN comes after infinity, so no NaN is lost.

#include "oarlock/platform/value_range.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "oarlock/platform/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/simd_value_range.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Highway includes this file once for each ISA target, but this part must be defined only once.
#ifndef OARLOCK_PLATFORM_SIMD_VALUE_RANGE_CC_
#define OARLOCK_PLATFORM_SIMD_VALUE_RANGE_CC_
namespace oarlock::internal {

constexpr uint32_t kSignBit = 0x80000000;

// The bits of the largest positive value, the most negative value and the smallest non-zero
// magnitude seen so far.
struct BitExtremes {
  int32_t positive = 0;
  uint32_t negative = kSignBit;
  // Subtracting 1 wraps zero round to the largest integer, so that the minimum ignores zeros.
  uint32_t tiniest_minus_1 = ~kSignBit;

  void Merge(const BitExtremes& other) {
    positive = std::max(positive, other.positive);
    negative = std::max(negative, other.negative);
    tiniest_minus_1 = std::min(tiniest_minus_1, other.tiniest_minus_1);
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
  auto tiniest_minus_1 = hn::Set(kUnsigned, ~kSignBit);
  const auto take = [&](auto value) HWY_ATTR {
    positive = hn::Max(positive, hn::BitCast(kSigned, value));
    negative = hn::Max(negative, hn::BitCast(kUnsigned, value));
    const auto magnitude = hn::BitCast(kUnsigned, hn::Abs(value));
    tiniest_minus_1 = hn::Min(tiniest_minus_1, hn::Sub(magnitude, hn::Set(kUnsigned, 1)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) take(hn::LoadU(kFloats, values + i));
  if (i < count) take(hn::LoadN(kFloats, values + i, count - i));
  return {hn::ReduceMax(kSigned, positive), hn::ReduceMax(kUnsigned, negative),
          hn::ReduceMin(kUnsigned, tiniest_minus_1)};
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
          std::bit_cast<float>(std::min(all.tiniest_minus_1 + 1, kInfinity))};
}

}  // namespace oarlock::internal
#endif
