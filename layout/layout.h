#ifndef OARLOCK_LAYOUT_LAYOUT_H_
#define OARLOCK_LAYOUT_LAYOUT_H_

#include <cstdint>
#include <string>

#include "oarlock/layout/dims.h"

namespace oarlock {

// One axis cut into runs of `size` elements that lie innermost, as C is in nChw16c.
struct Block {
  int axis = -1;
  int size = 1;
  bool operator==(const Block&) const = default;
};

// Where a tensor's elements lie in memory: a stride for each logical axis, in elements, and an
// optional block. The stride of a blocked axis steps from one block to the next, and the last block
// is filled out with zeros.
class Layout {
 public:
  Layout() = default;
  // Any strides, zero and negative ones too.
  explicit Layout(const Dims& strides, Block block = {});

  static Layout RowMajor(const Dims& dims);
  // Axis 1 innermost: NWC, NHWC, NDHWC. Row-major below rank 3.
  static Layout ChannelsLast(const Dims& dims);
  // Axis 1 in blocks, as in nChw8c and nChw16c. Needs rank 2 or more.
  static Layout Blocked(const Dims& dims, int block_size);
  // Dense, with the axes in `order` from the outermost to the innermost.
  static Layout Ordered(const Dims& dims, const Dims& order, Block block = {});

  const Dims& strides() const { return strides_; }
  Block block() const { return block_; }
  bool blocked() const { return block_.axis >= 0; }

  // The offset of a logical index, in elements.
  int64_t Offset(const Dims& index) const;

  bool operator==(const Layout&) const = default;

 private:
  Dims strides_;
  Block block_;
};

// Logical dims with their place in memory.
struct Geometry {
  Dims dims;
  Layout layout;

  int rank() const { return dims.size(); }
};

// Whether `other` puts every element where the geometry's own layout does. Unlike ==, this ignores
// what cannot matter, such as the stride of an axis of size 1.
bool Equivalent(const Geometry& geometry, const Layout& other);

bool IsRowMajor(const Geometry& geometry);

// A layout for `dims` with no gaps and no padding that keeps the axis order of `like`, and its
// block if that divides the axis. `like` has the same rank.
Layout DenseLike(const Geometry& like, const Dims& dims);

// The geometry's own layout if it has no gaps, overlaps or padding; else the nearest such layout.
inline Layout DenseLike(const Geometry& like) { return DenseLike(like, like.dims); }

// "row_major", "channels_last", "blocked16", "order[0,2,1]" or "strided[12,2]".
std::string LayoutName(const Geometry& geometry);

namespace internal {

// The axes from the outermost in memory to the innermost.
Dims AxisOrder(const Geometry& geometry);

// N, the spatial axes, C.
Dims ChannelsLastOrder(int rank);

// Like DenseLike, but never blocked: a blocked axis goes innermost.
Layout PlainLike(const Geometry& like, const Dims& dims);
inline Layout PlainLike(const Geometry& like) { return PlainLike(like, like.dims); }

// Whether the last block holds padding.
bool IsPadded(const Geometry& geometry);

// Whether two elements may share an address, so that the tensor cannot be written.
bool MayOverlapItself(const Geometry& geometry);

// The offsets that a tensor touches, padding included: [begin, end), with begin <= 0.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};
// Throws if the layout does not fit the dims.
Extent ExtentOf(const Geometry& geometry);

// A dense tensor seen as [outer, length, inner] around one axis, which must not be blocked.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};
AxisSplit SplitAround(const Geometry& dense, int axis);

// DenseLike, unblocked if `axis` is the blocked one, so that SplitAround applies.
Layout SplittableLike(const Geometry& like, int axis);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_LAYOUT_LAYOUT_H_
