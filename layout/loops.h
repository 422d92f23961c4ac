// Loop nests that walk up to four tensors of one logical shape together, with as few loops as their
// layouts allow.

#ifndef OARLOCK_LAYOUT_LOOPS_H_
#define OARLOCK_LAYOUT_LOOPS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "oarlock/layout/layout.h"

namespace oarlock::internal {

// Holds an offset or a stride, in elements, for each operand.
using Offsets = std::array<int64_t, 4>;

// One level of a loop nest.
struct Loop {
  int64_t extent = 1;
  Offsets strides{};  // An operand that is broadcast along this loop has stride 0.
};

// Returns the loops over the first operand's dims, outermost first and in its memory order. Axes of
// size 1 are dropped, and neighbouring loops are merged where every operand allows it, but at least
// one loop remains. The other operands have the same rank, and are broadcast along their dims of
// size 1. All blocked operands must have the same block, without padding.
std::vector<Loop> CompactLoops(std::span<const Geometry> operands);

// Returns the total number of iterations of a loop nest.
int64_t TripCount(std::span<const Loop> loops);

// Runs iterations [begin, end) of a loop nest. It calls `body(offsets, count)` for each run of
// `count` consecutive iterations of the innermost loop, with the operands' offsets at its start.
template <class Body>
void ForEachRun(std::span<const Loop> loops, int64_t begin, int64_t end, const Body& body) {
  const int last = static_cast<int>(loops.size()) - 1;
  std::array<int64_t, kMaxRank + 1> index{};
  Offsets at{};
  const auto move = [&](int loop, int64_t steps) {
    index[loop] += steps;
    for (size_t k = 0; k < at.size(); ++k) at[k] += steps * loops[loop].strides[k];
  };
  // Move to iteration `begin`.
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
