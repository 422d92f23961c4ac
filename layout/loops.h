// Walking up to four tensors of one logical shape together, with as few loops as possible.

#ifndef OARLOCK_LAYOUT_LOOPS_H_
#define OARLOCK_LAYOUT_LOOPS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "oarlock/layout/layout.h"

namespace oarlock::internal {

using Offsets = std::array<int64_t, 4>;

struct Loop {
  int64_t extent = 1;
  Offsets strides{};  // For each operand. Zero where it is broadcast.
};

// The loops over the first operand's dims, outermost first: in its memory order, without axes of
// size 1, and merged wherever every operand allows. There is at least one. The other operands have
// the same rank and may have 1 for any dim. Blocked operands share one block, with no padding.
std::vector<Loop> CompactLoops(std::span<const Geometry> operands);

int64_t TripCount(std::span<const Loop> loops);

// Calls `body(offsets, count)` for each stretch of the innermost loop within trips [begin, end).
template <class Body>
void ForEachRun(std::span<const Loop> loops, int64_t begin, int64_t end, const Body& body) {
  const int last = static_cast<int>(loops.size()) - 1;
  std::array<int64_t, kMaxRank + 1> index{};
  Offsets at{};
  const auto move = [&](int loop, int64_t steps) {
    index[loop] += steps;
    for (size_t k = 0; k < at.size(); ++k) at[k] += steps * loops[loop].strides[k];
  };
  for (int64_t rest = begin, i = last; rest > 0; rest /= loops[i--].extent) {
    move(static_cast<int>(i), rest % loops[i].extent);
  }
  while (begin < end) {
    const int64_t count = std::min(end - begin, loops[last].extent - index[last]);
    body(at, count);
    begin += count;
    move(last, -index[last]);
    for (int i = last - 1; i >= 0; --i) {
      move(i, 1);
      if (index[i] < loops[i].extent) break;
      move(i, -loops[i].extent);
    }
  }
}

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_LOOPS_H_
