// Computes the layouts of transposed, broadcast and reshaped views.

#include "oarlock/layout/views.h"

#include <vector>

namespace oarlock::internal {
namespace {

// One or more neighbouring source axes that step through memory like a single axis.
struct MergedAxis {
  int64_t size;
  int64_t stride;
  bool blocked;
};

// Returns the source's merged axes, from the last logical axis to the first, without axes of size
// 1.
std::vector<MergedAxis> MergeAxes(const Geometry& source) {
  std::vector<MergedAxis> merged;
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    const MergedAxis current{source.dims[axis], source.layout.strides()[axis],
                             axis == source.layout.block().axis};
    if (current.size == 1) continue;
    if (!merged.empty() && !current.blocked && !merged.back().blocked &&
        current.stride == merged.back().size * merged.back().stride) {
      merged.back().size *= current.size;
    } else {
      merged.push_back(current);
    }
  }
  return merged;
}

}  // namespace

Geometry TransposeView(const Geometry& source, const Dims& order) {
  Block block = source.layout.block();
  if (source.layout.blocked()) {
    block.axis = static_cast<int>(std::ranges::find(order, block.axis) - order.begin());
  }
  return {Permute(source.dims, order), Layout(Permute(source.layout.strides(), order), block)};
}

Geometry BroadcastView(const Geometry& source, const Dims& dims) {
  Dims strides = source.layout.strides();
  for (int axis = 0; axis < dims.size(); ++axis) strides[axis] *= source.dims[axis] == 1 ? 0 : 1;
  return {dims, Layout(strides)};
}

std::optional<Layout> ReshapeView(const Geometry& source, const Dims& dims) {
  if (dims == source.dims) return source.layout;
  if (IsRowMajor(source)) return Layout::RowMajor(dims);

  // Starting from the last, each new axis takes a factor of the current merged axis, and `rest` is
  // what remains of that. A blocked axis cannot be split, so it must become exactly one new axis.
  const std::vector<MergedAxis> merged = MergeAxes(source);
  Dims strides = Dims::Filled(dims.size(), 0);
  Block block;
  size_t next = 0;
  MergedAxis rest{.size = 1, .stride = 1, .blocked = false};
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (dims[axis] == 1) continue;
    if (rest.size == 1) rest = merged[next++];
    if (rest.blocked ? rest.size != dims[axis] : rest.size % dims[axis] != 0) return std::nullopt;
    if (rest.blocked) block = {.axis = axis, .size = source.layout.block().size};
    strides[axis] = rest.stride;
    rest.stride *= dims[axis];
    rest.size /= dims[axis];
  }
  // Axes of size 1 get the largest stride, so that they do not affect the order of the others.
  const int64_t whole = ExtentOf(source).size();
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = whole;
  }
  return Layout(strides, block);
}

}  // namespace oarlock::internal
