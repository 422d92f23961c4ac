// Builds loop nests from the layouts of their operands.

#include "oarlock/layout/loops.h"

namespace oarlock::internal {

std::vector<Loop> CompactLoops(std::span<const Geometry> operands) {
  const Geometry& lead = operands[0];
  Block block;
  for (const Geometry& operand : operands) {
    if (operand.layout.blocked()) block = operand.layout.block();
  }

  std::vector<Loop> loops;
  // Appends a loop, or merges it into the last one if that continues it in every operand.
  const auto add = [&](const Loop& loop) {
    if (loop.extent == 1) return;
    Offsets joined = loop.strides;
    for (int64_t& stride : joined) stride *= loop.extent;
    if (!loops.empty() && loops.back().strides == joined) {
      loops.back() = {loops.back().extent * loop.extent, loop.strides};
    } else {
      loops.push_back(loop);
    }
  };

  // The blocked axis becomes two loops, one over the blocks and one within a block. That holds for
  // the operands that are not blocked too.
  Loop within{.extent = block.size};
  for (const int64_t axis : AxisOrder(lead)) {
    Loop loop{.extent = lead.dims[axis] / (axis == block.axis ? block.size : 1)};
    for (size_t k = 0; k < operands.size(); ++k) {
      const Layout& layout = operands[k].layout;
      if (operands[k].dims[axis] == 1) continue;
      loop.strides[k] = layout.strides()[axis];
      if (axis != block.axis) continue;
      within.strides[k] = layout.blocked() ? 1 : loop.strides[k];
      if (!layout.blocked()) loop.strides[k] *= block.size;
    }
    add(loop);
    if (axis == block.axis && !lead.layout.blocked()) add(within);
  }
  if (lead.layout.blocked()) add(within);
  if (loops.empty()) loops.push_back({.extent = 1, .strides = {1, 1, 1, 1}});
  return loops;
}

int64_t TripCount(std::span<const Loop> loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.extent;
  return count;
}

}  // namespace oarlock::internal
