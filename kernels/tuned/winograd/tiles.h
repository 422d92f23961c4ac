// Winograd's method in two dimensions. A block of tiles is transformed, multiplied and transformed
// back while it is in cache.

#ifndef OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_
#define OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_

#include <numeric>
#include <string>

#include "oarlock/kernels/tuned/conv/prologue.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {

// Of one image, with so many outputs on each side.
inline int64_t TilesOf(const Image& image, int64_t side) {
  return CeilDiv(image.h.output, side) * CeilDiv(image.w.output, side);
}

// Transforms each part's share of the tiles' channels.
void TransformTiles(const WinogradLoops& loops, WinogradTiles tiles, const std::vector<Part>& parts,
                    const ExecutionContext& c, float* transformed);
// EpilogueRunner::Rest on these tiles, for `columns` channels from `first` on.
void FinishTiles(const WinogradTiles& tiles, const Places& places, int64_t side, int64_t first,
                 int64_t columns, const EpilogueRunner& finisher, ExecutionContext& c);

// Groups are multiplied in bundles that fill whole vectors, with zeros between a bundle's groups.
// This is the channels of a bundle.
inline int64_t BundleOf(int64_t group) { return std::lcm(group, SimdMultiplier().lanes); }

class Tiles {
 public:
  // `places` is for the first phase. With a stride above 1, each further phase has filters of its
  // own, and lies one pixel on.
  // Several `groups` must make whole bundles, and have a filter for each channel.
  Tiles(const Image& image, int64_t batch, int64_t groups, int64_t side, const Places& places,
        int threads, bool transposed = false);

  const Image& image() const { return image_; }
  int64_t side() const { return side_; }
  int64_t groups() const { return groups_; }
  bool transposed() const { return transposed_; }
  const Panels& panels() const { return panels_; }

  std::string format() const {
    return StrCat("F", side_, transposed_ && side_ != 3 ? "turned" : "",
                  groups_ > 1 ? StrCat("/", groups_) : "");
  }
  int64_t packed_bytes() const { return positions_ * panels_.bytes(); }
  int64_t worker_floats() const { return positions_ * (Stride(in_width_) + Stride(out_width_)); }
  // As ProductCost counts.
  double cost() const;

  // Takes a convolution's weights, or a transposed one's.
  void Pack(const float* weights, std::byte* packed) const;
  void Run(const std::vector<Part>& parts, const EpilogueRunner& finisher,
           ExecutionContext& c) const;

 private:
  // From one position to the next.
  int64_t Stride(int64_t width) const { return Staggered(schedule_.most_rows() * width); }
  // Calls `body(places, column, channel, count)` on each phase's share of these panels.
  template <class Body>
  void ForEachPhase(int64_t first_panel, int64_t last_panel, const Body& body) const;
  // A panel's weights, tap by tap.
  void GatherGroups(const float* weights, int64_t panel, float* taps) const;
  void GatherTransposed(const float* weights, int64_t panel, float* taps) const;

  Image image_;
  bool transposed_;
  int64_t groups_;
  int64_t side_;
  int64_t positions_;
  int64_t tiles_;
  Places places_;
  WinogradLoops loops_;
  int64_t in_width_;
  int64_t phase_width_;
  Panels panels_;
  int64_t out_width_;
  Schedule schedule_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_TILES_H_
