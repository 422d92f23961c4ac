// Implements Layout and the functions that compare and derive layouts.

#include "oarlock/layout/layout.h"

#include <cstdlib>

#include "oarlock/platform/buffer.h"

namespace oarlock {
namespace {

using internal::AxisOrder;
using internal::CeilDiv;

// Returns the number of positions that an axis's stride steps through: its dim, or for the blocked
// axis its number of blocks.
int64_t Steps(const Dims& dims, Block block, int64_t axis) {
  return axis == block.axis ? CeilDiv(dims[axis], block.size) : dims[axis];
}

// Returns whether a single stride describes the axis, and if so stores it in `stride`. A blocked
// axis qualifies, with stride 1, if it has no padding and either is one block or has adjacent
// blocks.
bool PlainStride(const Geometry& g, int axis, int64_t& stride) {
  const Block block = g.layout.block();
  stride = g.layout.strides()[axis];
  if (axis != block.axis) return true;
  const bool plain = g.dims[axis] == block.size || stride == block.size;
  stride = 1;
  return plain && !internal::IsPadded(g);
}

}  // namespace

Layout::Layout(const Dims& strides, Block block)
    : strides_(strides), block_(block.size == 1 ? Block() : block) {
  OARLOCK_ENFORCE(block_ == Block() || (block.axis >= 0 && block.axis < strides.size() &&
                                        block.size > 1 && block.size <= 1024),
                  "a layout of rank ", strides.size(), " cannot have blocks of ", block.size,
                  " on axis ", block.axis);
}

Layout Layout::Ordered(const Dims& dims, const Dims& order, Block block) {
  NumElements(dims);  // This throws for dims whose strides would overflow.
  OARLOCK_ENFORCE(order.size() == dims.size(), "axis order ", order, " does not fit ", dims);
  const Dims axes = internal::NormalizeAxes(order, dims.size());
  Layout layout(Dims::Filled(dims.size(), 0), block);
  int64_t stride = layout.block_.size;
  for (int i = dims.size() - 1; i >= 0; --i) {
    layout.strides_[axes[i]] = stride;
    stride *= std::max<int64_t>(Steps(dims, layout.block_, axes[i]), 1);
  }
  return layout;
}

Layout Layout::RowMajor(const Dims& dims) { return Ordered(dims, Dims::Iota(dims.size())); }

Layout Layout::ChannelsLast(const Dims& dims) {
  return Ordered(dims, internal::ChannelsLastOrder(dims.size()));
}

Layout Layout::Blocked(const Dims& dims, int block_size) {
  return Ordered(dims, Dims::Iota(dims.size()), {.axis = 1, .size = block_size});
}

int64_t Layout::Offset(const Dims& index) const {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) {
    const int64_t i = index[axis];
    offset += axis == block_.axis ? i / block_.size * strides_[axis] + i % block_.size
                                  : i * strides_[axis];
  }
  return offset;
}

bool Equivalent(const Geometry& geometry, const Layout& other) {
  if (other.strides().size() != geometry.rank()) return false;
  if (geometry.layout == other || geometry.dims.Contains(0)) return true;
  const Geometry candidate{geometry.dims, other};
  const bool same_block = geometry.layout.block() == other.block();
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    int64_t a = geometry.layout.strides()[axis];
    int64_t b = other.strides()[axis];
    if (!same_block && !(PlainStride(geometry, axis, a) && PlainStride(candidate, axis, b)))
      return false;
    if (a != b && Steps(geometry.dims, same_block ? other.block() : Block(), axis) > 1)
      return false;
  }
  return true;
}

bool IsRowMajor(const Geometry& geometry) {
  if (geometry.layout.blocked()) return Equivalent(geometry, Layout::RowMajor(geometry.dims));
  // Kernels ask this on every call, so the unblocked case avoids building a layout to compare with.
  int64_t expected = 1;
  for (int axis = geometry.rank() - 1; axis >= 0; --axis) {
    if (geometry.dims[axis] != 1 && geometry.layout.strides()[axis] != expected) {
      return geometry.dims.Contains(0);
    }
    expected *= geometry.dims[axis];
  }
  return true;
}

Layout DenseLike(const Geometry& like, const Dims& dims) {
  const Block block = like.layout.block();
  if (!like.layout.blocked() || dims[block.axis] % block.size != 0) {
    return internal::PlainLike(like, dims);
  }
  return Layout::Ordered(dims, AxisOrder(like), block);
}

std::string LayoutName(const Geometry& geometry) {
  const Dims& dims = geometry.dims;
  const Block block = geometry.layout.block();
  std::string blocks = internal::StrCat("blocked", block.size);
  if (block.axis == 1 && Equivalent(geometry, Layout::Blocked(dims, block.size))) return blocks;
  if (IsRowMajor(geometry)) return "row_major";
  if (Equivalent(geometry, Layout::ChannelsLast(dims))) return "channels_last";
  const Dims order = AxisOrder(geometry);
  std::string name = Equivalent(geometry, Layout::Ordered(dims, order, block))
                         ? "order" + ToString(order)
                         : "strided" + ToString(geometry.layout.strides());
  if (geometry.layout.blocked()) name += internal::StrCat("+", blocks, "@", block.axis);
  return name;
}

namespace internal {

Dims AxisOrder(const Geometry& geometry) {
  const Dims& strides = geometry.layout.strides();
  const auto has_several_steps = [&](int64_t axis) {
    return Steps(geometry.dims, geometry.layout.block(), axis) > 1;
  };
  Dims order = Dims::Iota(geometry.rank());
  // The zero strides of a broadcast view imply no order, so such a view counts as row-major.
  if (std::ranges::any_of(order,
                          [&](int64_t a) { return has_several_steps(a) && strides[a] == 0; })) {
    return order;
  }
  // Sort by falling stride. In a dense layout, an axis of size 1 has the same stride as the next
  // axis further out, so on a tie the axis with several steps goes first.
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    if (std::abs(strides[a]) != std::abs(strides[b])) {
      return std::abs(strides[a]) > std::abs(strides[b]);
    }
    return has_several_steps(a) != has_several_steps(b) ? has_several_steps(a) : a < b;
  });
  return order;
}

Dims ChannelsLastOrder(int rank) { return MoveToEnd(Dims::Iota(rank), 1); }

Layout PlainLike(const Geometry& like, const Dims& dims) {
  return Layout::Ordered(dims, MoveToEnd(AxisOrder(like), like.layout.block().axis));
}

bool IsPadded(const Geometry& geometry) {
  const Block block = geometry.layout.block();
  return geometry.layout.blocked() && geometry.dims[block.axis] % block.size != 0;
}

bool MayOverlapItself(const Geometry& geometry) {
  if (geometry.dims.Contains(0)) return false;
  const Block block = geometry.layout.block();
  const Dims order = AxisOrder(geometry);
  // Going outwards, each stride must step over all the memory that the axes inside it cover.
  int64_t covered = block.size;
  for (int i = order.size() - 1; i >= 0; --i) {
    const int64_t steps = Steps(geometry.dims, block, order[i]);
    const int64_t stride = std::abs(geometry.layout.strides()[order[i]]);
    if (steps > 1 && stride < covered) return true;
    covered += (steps - 1) * stride;
  }
  return false;
}

Extent ExtentOf(const Geometry& geometry) {
  const Dims& strides = geometry.layout.strides();
  OARLOCK_ENFORCE(strides.size() == geometry.rank(), "strides ", strides, " do not fit shape ",
                  geometry.dims);
  if (NumElements(geometry.dims) == 0) return {};
  Extent extent{.begin = 0, .end = geometry.layout.block().size};
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    int64_t reach = 0;
    const int64_t steps = Steps(geometry.dims, geometry.layout.block(), axis);
    OARLOCK_ENFORCE(!__builtin_mul_overflow(steps - 1, strides[axis], &reach) &&
                        reach <= kMaxElements && reach >= -kMaxElements,
                    "strides ", strides, " overflow for shape ", geometry.dims);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

AxisSplit SplitAround(const Geometry& dense, int axis) {
  const int64_t count = NumElements(dense.dims);
  if (dense.rank() == 0 || dense.dims[axis] == 1) return {.outer = count};
  const int64_t inner = dense.layout.strides()[axis];
  return {.outer = count / (dense.dims[axis] * inner), .length = dense.dims[axis], .inner = inner};
}

Layout SplittableLike(const Geometry& like, int axis) {
  return like.layout.block().axis == axis ? PlainLike(like) : DenseLike(like);
}

}  // namespace internal
}  // namespace oarlock
