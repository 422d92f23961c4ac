#include "oarlock/layout/views.h"

#include <vector>

namespace oarlock::internal {
namespace {

// Neighbouring source axes that step through memory as one.
struct Run {
  int64_t size;
  int64_t stride;
  bool blocked;
};

// Innermost first.
std::vector<Run> Runs(const Geometry& source) {
  std::vector<Run> runs;
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    const Run run{source.dims[axis], source.layout.strides()[axis],
                  axis == source.layout.block().axis};
    if (run.size == 1) continue;
    if (!runs.empty() && !run.blocked && !runs.back().blocked &&
        run.stride == runs.back().size * runs.back().stride) {
      runs.back().size *= run.size;
    } else {
      runs.push_back(run);
    }
  }
  return runs;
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

  // Deal each run out to the new axes. A blocked axis has to go to one of them whole.
  const std::vector<Run> runs = Runs(source);
  Dims strides = Dims::Filled(dims.size(), 0);
  Block block;
  size_t next = 0;
  Run left{.size = 1, .stride = 1, .blocked = false};
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (dims[axis] == 1) continue;
    if (left.size == 1) left = runs[next++];
    if (left.blocked ? left.size != dims[axis] : left.size % dims[axis] != 0) return std::nullopt;
    if (left.blocked) block = {.axis = axis, .size = source.layout.block().size};
    strides[axis] = left.stride;
    left.stride *= dims[axis];
    left.size /= dims[axis];
  }
  // Axes of size 1 go outermost, where they disturb no order.
  const int64_t whole = ExtentOf(source).size();
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = whole;
  }
  return Layout(strides, block);
}

}  // namespace oarlock::internal
