#include "oarlock/platform/value_range.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace oarlock::internal {

ValueRange RangeOfBf16(const uint16_t* values, int64_t count) {
  constexpr int64_t kChunk = 2048;
  std::array<float, kChunk> wide{};
  ValueRange all = RangeOf(wide.data(), 0);
  for (int64_t begin = 0; begin < count; begin += kChunk) {
    const int64_t length = std::min(kChunk, count - begin);
    for (int64_t i = 0; i < length; ++i)
      wide[i] = std::bit_cast<float>(uint32_t{values[begin + i]} << 16);
    const ValueRange part = RangeOf(wide.data(), length);
    if (std::isnan(part.low) || std::isnan(part.high)) return part;
    all = {std::min(all.low, part.low), std::max(all.high, part.high),
           std::min(all.tiniest, part.tiniest)};
  }
  return all;
}

}  // namespace oarlock::internal
