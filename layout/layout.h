// Layout, which maps a tensor's logical indices to memory offsets, and functions that compare and
// derive layouts. docs/layouts.md introduces the concepts.

#ifndef OARLOCK_LAYOUT_LAYOUT_H_
#define OARLOCK_LAYOUT_LAYOUT_H_

#include <cstdint>
#include <string>

#include "oarlock/layout/dims.h"

namespace oarlock {

// Splits one axis into blocks of `size` elements, with the position within a block innermost in
// memory, as oneDNN's nChw16c does for the channels. The default means no blocking.
struct Block {
  int axis = -1;
  int size = 1;
  bool operator==(const Block&) const = default;
};

// Says where a tensor's elements lie in memory. It has a stride for each logical axis, in elements,
// and an optional block. Index i contributes this to an element's offset:
//
//   plain axis:    i * stride
//   blocked axis:  i / block.size * stride + i % block.size
//
// If the block size does not divide its axis, the last block is padded with zeros.
class Layout {
 public:
  Layout() = default;
  // Accepts any strides, including zero and negative ones.
  explicit Layout(const Dims& strides, Block block = {});

  static Layout RowMajor(const Dims& dims);
  // Puts axis 1 innermost, as in NWC, NHWC and NDHWC. Below rank 3 this is row-major.
  static Layout ChannelsLast(const Dims& dims);
  // Splits axis 1 into blocks, as in nChw8c and nChw16c. The rank must be 2 or more.
  static Layout Blocked(const Dims& dims, int block_size);
  // Returns the dense layout whose axes, from the outermost to the innermost, are `order`.
  static Layout Ordered(const Dims& dims, const Dims& order, Block block = {});

  const Dims& strides() const { return strides_; }
  Block block() const { return block_; }
  bool blocked() const { return block_.axis >= 0; }

  // Returns the offset of a logical index, in elements.
  int64_t Offset(const Dims& index) const;

  bool operator==(const Layout&) const = default;

 private:
  Dims strides_;
  Block block_;
};

// A tensor's logical dims together with its layout.
struct Geometry {
  Dims dims;
  Layout layout;

  int rank() const { return dims.size(); }
};

// Returns whether `other` puts every element at the same offset as the geometry's own layout.
// Unlike ==, this ignores differences that have no effect, such as the stride of an axis of size 1.
bool Equivalent(const Geometry& geometry, const Layout& other);

bool IsRowMajor(const Geometry& geometry);

// Returns a layout for `dims` without gaps or padding. It keeps the axis order of `like`, and also
// its block if the block size divides that axis of `dims`. Both must have the same rank.
Layout DenseLike(const Geometry& like, const Dims& dims);

// Returns the geometry's own layout if it has no gaps, overlaps or padding, and otherwise the most
// similar layout that has none.
inline Layout DenseLike(const Geometry& like) { return DenseLike(like, like.dims); }

// Describes a layout for people, for example as "row_major", "channels_last", "blocked16",
// "order[0,2,1]" or "strided[12,2]".
std::string LayoutName(const Geometry& geometry);

namespace internal {

// Returns the axes from the outermost in memory to the innermost.
Dims AxisOrder(const Geometry& geometry);

// Returns the axis order of a channels-last layout: the batch, the spatial axes, the channels.
Dims ChannelsLastOrder(int rank);

// Works like DenseLike, but never returns a blocked layout: a blocked axis becomes the innermost.
Layout PlainLike(const Geometry& like, const Dims& dims);
inline Layout PlainLike(const Geometry& like) { return PlainLike(like, like.dims); }

// Returns whether the layout is blocked and its last block holds padding.
bool IsPadded(const Geometry& geometry);

// Returns whether two elements may share an address, in which case the tensor must not be written.
bool MayOverlapItself(const Geometry& geometry);

// The range [begin, end) of element offsets that a tensor touches, padding included. Negative
// strides make `begin` negative; otherwise it is 0.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};
// Throws if the layout has another rank than the dims, or if an offset would overflow.
Extent ExtentOf(const Geometry& geometry);

// A dense tensor's memory seen as a row-major [outer, length, inner] array, where `length` is the
// size of one chosen axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};
// Splits a dense tensor around `axis`, which must not be the blocked axis.
AxisSplit SplitAround(const Geometry& dense, int axis);

// Returns the dense layout closest to `like` that SplitAround accepts for `axis`. It drops the
// block only if the block is on that axis.
Layout SplittableLike(const Geometry& like, int axis);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_LAYOUT_LAYOUT_H_
