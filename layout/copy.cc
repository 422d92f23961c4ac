// Implements LayoutCopy as a loop nest that runs from one or more starting offsets.

#include "oarlock/layout/copy.h"

#include <array>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/dtype.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

// A transposing copy reads each source cache line once for each of several target rows. It works in
// square tiles of this size, so that the line is still in the L1 cache when it is read again.
constexpr int64_t kTile = 64;

}  // namespace

LayoutCopy::LayoutCopy(const Geometry& source, const Layout& target, int64_t element_size)
    : element_size_(element_size) {
  if (NumElements(source.dims) == 0) return;
  std::array<Geometry, 2> operands = {Geometry{source.dims, target}, source};
  const bool two_blocks =
      source.layout.blocked() && target.blocked() && source.layout.block() != target.block();

  // One loop nest cannot walk a padded block, or two different blockings. Such axes are left out of
  // the loops, and each of their indices becomes a Piece. `peeled` holds their extents, including
  // the target's padding, and 1 for every other axis.
  Dims peeled = Dims::Filled(source.rank(), 1);
  if (two_blocks || IsPadded(operands[0]) || IsPadded(source)) {
    Dims rest = source.dims;
    for (const Block block : {source.layout.block(), target.block()}) {
      if (block.axis < 0) continue;
      const int64_t multiple = block.axis == target.block().axis ? target.block().size : 1;
      peeled[block.axis] = CeilDiv(source.dims[block.axis], multiple) * multiple;
      rest[block.axis] = 1;
    }
    for (Geometry& operand : operands) operand = {rest, Layout(operand.layout.strides())};
  }
  loops_ = CompactLoops(operands);

  const int padded_axis = target.block().axis;
  Dims index = Dims::Filled(source.rank(), 0);
  do {
    const bool zeros = padded_axis >= 0 && index[padded_axis] >= source.dims[padded_axis];
    pieces_.push_back({target.Offset(index), zeros ? 0 : source.layout.Offset(index), zeros});
  } while (NextIndex(peeled, index));
}

template <class Word>
void LayoutCopy::Copy(const Word* source, Word* target) const {
  const Loop inner = loops_.back();
  const int64_t to_step = inner.strides[0];
  const int64_t from_step = inner.strides[1];
  const int64_t trips = TripCount(loops_);
  // Copies iterations [begin, end) of the loop nest. For tiling, a strided run is limited to
  // `max_count` elements, starting at its element `first`.
  const auto copy_runs = [&](const Piece& piece, int64_t begin, int64_t end, int64_t first,
                             int64_t max_count) {
    ForEachRun(loops_, begin, end, [&](const Offsets& at, int64_t count) {
      Word* to = target + piece.target + at[0];
      const Word* from = source + piece.source + at[1];
      const int64_t last = std::min(count, first + max_count);
      if (piece.zeros) {
        for (int64_t i = first; i < last; ++i) to[i * to_step] = 0;
      } else if (to_step == 1 && from_step == 1) {
        std::copy_n(from, count, to);
      } else {
        for (int64_t i = first; i < last; ++i) to[i * to_step] = from[i * from_step];
      }
    });
  };
  const bool tiled = from_step > 1 && loops_.size() > 1 && inner.extent > kTile;
  for (const Piece& piece : pieces_) {
    ParallelFor(trips, GrainFor(1), [&](int64_t begin, int64_t end) {
      if (!tiled) return copy_runs(piece, begin, end, 0, inner.extent);
      for (const int64_t band = kTile * inner.extent; begin < end; begin += band) {
        for (int64_t first = 0; first < inner.extent; first += kTile) {
          copy_runs(piece, begin, std::min(end, begin + band), first, kTile);
        }
      }
    });
  }
}

void LayoutCopy::operator()(const std::byte* source, std::byte* target) const {
  if (pieces_.empty()) return;
  DispatchWordOfSize(element_size_, [&]<class Word>() {
    Copy(reinterpret_cast<const Word*>(source), reinterpret_cast<Word*>(target));
  });
}

}  // namespace oarlock::internal
