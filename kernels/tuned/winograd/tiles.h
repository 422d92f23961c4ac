// Winograd's method in two dimensions, with weights that are transformed when they are packed. The
// image is cut into tiles of side x side outputs. In the transformed domain, the convolution is one
// independent matrix product for each of a tile's 16 or 36 positions. A block of tiles is
// transformed, multiplied and transformed back while it is in cache.
//
//   parallel for each block of tiles and range of panels:     (Schedule)
//     V[position, tile, channel] = input transform, unless this worker already has the block
//     for each panel of filters:
//       for each position:
//         M[position, tile, filter] = V[position] x U[panel, position]     (GEMM microkernel)
//       y[tiles, panel] = register epilogue(output transform of M)
//     apply the remaining post-ops
//
// The packed weights U hold one [channels, panel width] matrix for each panel and position:
//
//    panel 0                                 panel 1
//   +------------+------------+-----+------+ +------------+-----
//   | position 0 | position 1 | ... | last | | position 0 | ...
//   +------------+------------+-----+------+ +------------+-----
//
// A transposed convolution with strides (sh, sw) has sh * sw phases, each of which is a 2 x 2
// convolution that computes every sh-th row and sw-th column of the result. The phases share V.
// Their filters lie side by side as columns, with each phase padded to whole vectors:
//
//   columns:  | phase 0: filters, zeros | phase 1: filters, zeros | ...

#ifndef OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_
#define OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_

#include <numeric>
#include <string>

#include "oarlock/kernels/tuned/conv/prologue.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {

// Returns the number of tiles of side x side outputs in one image.
inline int64_t TilesOf(const Image& image, int64_t side) {
  return CeilDiv(image.h.output, side) * CeilDiv(image.w.output, side);
}

// Runs the input transform on each part of the data, into that part's range of channels.
void TransformTiles(const WinogradLoops& loops, WinogradTiles tiles, const std::vector<Part>& parts,
                    const ExecutionContext& c, float* transformed);
// Applies the remaining post-ops to the outputs of these tiles, for the channels [first, first +
// columns).
void ApplyRestToTiles(const WinogradTiles& tiles, const OutputMap& out_map, int64_t side,
                      int64_t first, int64_t columns, const EpilogueRunner& runner,
                      ExecutionContext& c);

// Returns the number of channels in a bundle, for groups of `group` channels. A bundle is the
// fewest groups that fill whole vectors. It is multiplied as one block-diagonal matrix, with zeros
// between its groups.
inline int64_t BundleOf(int64_t group) { return std::lcm(group, SimdGemm().lanes); }

// Packs the weights for, and runs, the loop nest at the top of this file.
class TiledWinograd {
 public:
  // `out_map` describes the first phase. If it has strides above 1, each further phase has its own
  // filters, and its outputs lie one pixel further on. With several `groups`, the channels must
  // make whole bundles, and there must be as many filters as channels.
  TiledWinograd(const Image& image, int64_t batch, int64_t groups, int64_t side,
                const OutputMap& out_map, int threads, bool transposed = false);

  const Image& image() const { return image_; }
  int64_t side() const { return side_; }
  int64_t groups() const { return groups_; }
  bool transposed() const { return transposed_; }
  const Panels& panels() const { return panels_; }

  // Names the packed format. `explain` shows this name too.
  std::string format() const {
    return StrCat("F", side_, transposed_ && side_ != 3 ? "turned" : "",
                  groups_ > 1 ? StrCat("/", groups_) : "");
  }
  int64_t packed_bytes() const { return positions_ * panels_.bytes(); }
  int64_t worker_floats() const { return positions_ * (Stride(in_width_) + Stride(out_width_)); }
  // Returns the cost in the units of costs.h.
  double cost() const;

  // Transforms and packs row-major weights, which are a transposed convolution's if transposed() is
  // true.
  void Pack(const Tensor& source, std::byte* packed) const;
  void Run(const std::vector<Part>& parts, const EpilogueRunner& runner, ExecutionContext& c) const;

 private:
  // Returns the distance from one position to the next in a scratch buffer with rows of `width`
  // floats.
  int64_t Stride(int64_t width) const { return Staggered(schedule_.max_rows() * width); }
  // Calls `body(out_map, column, channel, count)` for each phase that has columns in these panels.
  // The `count` columns from `column` on are that phase's output channels from `channel` on.
  template <class Body>
  void ForEachPhase(int64_t first_panel, int64_t last_panel, const Body& body) const;
  // These write one panel's untransformed weights as [tap, channel, panel width], for a convolution
  // with groups and for the phases of a transposed convolution.
  void GatherGroups(const float* weights, int64_t panel, float* taps) const;
  void GatherTransposed(const float* weights, int64_t panel, float* taps) const;

  Image image_;
  bool transposed_;
  int64_t groups_;
  int64_t side_;
  int64_t positions_;
  int64_t tiles_;
  OutputMap out_map_;
  WinogradLoops loops_;
  // These are the widths of a row of V, of one phase's columns, and of the widest row of M.
  int64_t in_width_;
  int64_t phase_width_;
  Panels panels_;
  int64_t out_width_;
  Schedule schedule_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_
