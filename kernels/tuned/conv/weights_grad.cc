// Computes the gradient of a convolution's weights from its input x and the upstream gradient dy.
// It is a matrix product whose depth runs over the pixels (the direct method) or over the tiles of
// Winograd's F(4x4, 3x3).
//
//   direct, for each block of about 192 output pixels:
//     pack dy[block] into panels
//     for each 48 rows (tap, channel) of dw, and each panel of filters:
//       dw[tap, c, filter] += sum over the block of x[pixel + tap, c] * dy[pixel, filter]
//
//   Winograd, for each block of about 96 tiles:
//     X = input transform of x[block]
//     for each panel of filters:
//       DY = adjoint output transform of dy[block, panel]
//       for each 48 channels:
//         for each of the 36 positions:
//           S[position] = X[position, channels, tiles] x DY[position, tiles, filters]
//         dw[:, channels, panel] += adjoint weight transform of S
//
// Each block is summed from zero and then added to the result, so a long sum does not drift. The
// result has the filters innermost:
//
//                      filters
//                    +---------+
//   tap 0, channel 0 |         |
//   tap 0, channel 1 |         |
//   ...              |         |
//   tap 1, channel 0 |         |
//   ...              +---------+

#include <algorithm>
#include <vector>

#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/tuned/conv/windows.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/kernels/tuned/winograd/guard.h"
#include "oarlock/kernels/tuned/winograd/tiles.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// At most this many rows of the result are multiplied by a panel in one call.
constexpr int64_t kRowsPerCall = 48;

// Splits a sum over `units` pixels or tiles between threads. If the result is larger than the L2
// cache, the threads take different groups of panels. Otherwise, or if there are more threads than
// panels, each sums some of the units into a partial result, and those are added at the end. The
// split is fixed, with no work stealing, so that every run rounds alike.
class SumSplit {
 public:
  // A block is a multiple of `step` units, and has about `longest` at most. The result has `floats`
  // elements.
  SumSplit(int64_t units, int64_t step, int64_t longest, const Panels& panels, int64_t floats,
           int threads)
      : steps_(units / step),
        step_(step),
        panels_(panels.count()),
        floats_(floats),
        groups_(floats * int64_t{sizeof(float)} > CacheBytes() ? std::min<int64_t>(threads, panels_)
                                                               : 1),
        sums_(std::min(threads / groups_, steps_)),
        blocks_(std::min(steps_ / sums_, CeilDiv(units, longest * sums_))) {}

  int64_t max_units() const { return CeilDiv(steps_, sums_ * blocks_) * step_; }
  int64_t max_panels() const { return CeilDiv(panels_, groups_); }
  int64_t ScratchBytes(int64_t worker_bytes) const {
    return groups_ * sums_ * worker_bytes + (sums_ - 1) * floats_ * sizeof(float);
  }

  // One piece of work: sum the units [begin, begin + count) for the panels [first_panel,
  // last_panel). The sum is added to `result` if `add` is set, and overwrites it otherwise.
  struct Block {
    int64_t begin;
    int64_t count;
    int64_t first_panel;
    int64_t last_panel;
    std::byte* scratch;
    float* result;
    bool add;
  };

  void Run(ExecutionContext& c, int64_t worker_bytes, FunctionRef<void(const Block&)> body) const {
    auto* result = c.output(0).mutable_raw<float>();
    auto* others = reinterpret_cast<float*>(c.scratch() + groups_ * sums_ * worker_bytes);
    ParallelFor(groups_ * sums_, 1, [&](int64_t task, int64_t end) {
      for (; task < end; ++task) {
        const int64_t sum = task / groups_;
        const int64_t group = task % groups_;
        const auto start = [&](int64_t block) {
          return (sum * blocks_ + block) * steps_ / (sums_ * blocks_) * step_;
        };
        for (int64_t i = 0; i < blocks_; ++i) {
          body({start(i), start(i + 1) - start(i), group * panels_ / groups_,
                (group + 1) * panels_ / groups_, c.scratch() + task * worker_bytes,
                sum == 0 ? result : others + (sum - 1) * floats_, i > 0});
        }
      }
    });
    ParallelFor(sums_ > 1 ? floats_ : 0, GrainFor(sums_), [&](int64_t begin, int64_t end) {
      for (int64_t i = 0; i + 1 < sums_; ++i)
        Write(result + begin, end - begin) += Read(others + i * floats_ + begin, end - begin);
    });
  }

 private:
  int64_t steps_;
  int64_t step_;
  int64_t panels_;
  int64_t floats_;
  // The panels are split into `groups_` groups, and the units into `sums_` partial sums.
  int64_t groups_;
  int64_t sums_;
  // Each partial sum consists of this many blocks.
  int64_t blocks_;
};

// The direct method. It gives the microkernel the offsets of a forward convolution with their roles
// swapped: the rows are the elements of a window, and each output pixel is a tap of depth 1.
class DirectGrad {
 public:
  DirectGrad(const Image& image, const TensorDesc& x, int64_t filters, int threads)
      : windows_(image, x, /*has_prologue=*/false),
        filters_(filters),
        split_(x.dims[0] * TilesOf(image, 1), windows_.step(), kPixels, Panels(1, filters),
               image.h.kernel * image.w.kernel * image.channels * filters, threads),
        band_bytes_(windows_.ScratchBytes(split_.max_units())),
        panel_floats_(split_.max_units() * Panels(1, filters).widest()) {
    const std::vector<int64_t> taps = windows_.Taps();
    const int64_t run = image.h.kernel * image.w.kernel * image.channels / std::ssize(taps);
    for (const int64_t tap : taps) {
      for (int64_t i = 0; i < run; ++i) offsets_.push_back(tap + i);
    }
  }

  Layout layout() const { return windows_.layout(); }
  const SumSplit& split() const { return split_; }
  int64_t band_bytes() const { return band_bytes_; }
  int64_t worker_bytes() const {
    return band_bytes_ + AlignUp(split_.max_panels() * panel_floats_ * sizeof(float));
  }

  void Add(const SumSplit::Block& block, const ExecutionContext& c) const {
    const auto* x = c.input(0).raw<float>();
    const auto copy = [&](int64_t begin, int64_t end, float* to) {
      std::copy(x + begin, x + end, to);
    };
    const Rows pixels =
        windows_.Locate(x, copy, block.begin, block.begin + block.count, block.scratch);
    const Panels panels(block.count, filters_);
    const auto packed = [&](int64_t panel) {
      return reinterpret_cast<float*>(block.scratch + band_bytes_) +
             (panel - block.first_panel) * panel_floats_;
    };
    for (int64_t panel = block.first_panel; panel < block.last_panel; ++panel)
      panels.Pack({c.input(1).raw<float>() + block.begin * filters_, 1, filters_}, panel,
                  packed(panel));
    const int64_t parts = CeilDiv(std::ssize(offsets_), kRowsPerCall);
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t row = part * std::ssize(offsets_) / parts;
      for (int64_t panel = block.first_panel; panel < block.last_panel; ++panel) {
        float* y = block.result + row * filters_ + panels.Begin(panel);
        // Each block is summed from zero, and the earlier total is added as a residual, so that a
        // long sum does not drift.
        panels.simd().multiply({.a = {pixels.data, 0, offsets_.data() + row},
                                .rows = (part + 1) * std::ssize(offsets_) / parts - row,
                                .taps = {pixels.offsets, static_cast<size_t>(block.count)},
                                .depth = 1,
                                .panel = packed(panel),
                                .columns = panels.Columns(panel),
                                .y = y,
                                .y_stride = filters_,
                                .epilogue = {.before = block.add ? y : nullptr}});
      }
    }
  }

 private:
  static constexpr int64_t kPixels = 192;

  Windows windows_;
  int64_t filters_;
  SumSplit split_;
  int64_t band_bytes_;
  int64_t panel_floats_;
  // This holds the offset of each (tap, channel) from the start of a window.
  std::vector<int64_t> offsets_;
};

// The Winograd method. A block of transformed x lies as [position, vector of channels, tile, lane].
// The microkernel reads it with the channels as rows and each tile as a tap of depth 1.
class WinogradGrad {
 public:
  WinogradGrad(const Image& image, const TensorDesc& x, int64_t filters, int threads)
      : image_(image),
        layout_(Layout::ChannelsLast(x.dims)),
        panels_(1, filters),
        split_(x.dims[0] * TilesOf(image, 4), 1, kTiles, panels_, 9 * image.channels * filters,
               threads),
        x_stride_(Staggered(split_.max_units() * WholeVectors(image.channels))),
        dy_stride_(Staggered(split_.max_units() * panels_.widest())),
        sum_stride_(Staggered(kRowsPerCall * panels_.widest())) {
    const int64_t lanes = panels_.simd().lanes;
    for (int64_t i = 0; i < split_.max_units(); ++i) tile_offsets_.push_back(i * lanes);
    for (int64_t i = 0; i < kRowsPerCall; ++i)
      channel_offsets_.push_back(i / lanes * lanes * split_.max_units() + i % lanes);
  }

  Layout layout() const { return layout_; }
  const SumSplit& split() const { return split_; }
  int64_t worker_bytes() const {
    return 36 * (x_stride_ + dy_stride_ + sum_stride_) * sizeof(float);
  }

  void Add(const SumSplit::Block& block, const ExecutionContext& c) const {
    const auto& [h, w, channels] = image_;
    const int64_t filters = panels_.columns();
    const int64_t most = split_.max_units();
    auto* x = reinterpret_cast<float*>(block.scratch);
    float* dy = x + 36 * x_stride_;
    float* sums = dy + 36 * dy_stride_;
    loops_.input({image_, block.begin, block.count, panels_.simd().lanes, x_stride_, most},
                 c.input(0).raw<float>(), x);
    const Image upstream{{h.output, h.output}, {w.output, w.output}, filters};
    for (int64_t panel = block.first_panel; panel < block.last_panel; ++panel) {
      const int64_t width = panels_.Width(panel);
      const int64_t first = panels_.Begin(panel);
      adjoints_.upstream(
          {upstream, block.begin, block.count, width, dy_stride_, 1, panels_.Columns(panel)},
          c.input(1).raw<float>() + first, dy);
      for (int64_t row = 0; row < channels; row += kRowsPerCall) {
        const int64_t rows = std::min(kRowsPerCall, channels - row);
        for (int64_t i = 0; i < 36; ++i) {
          const float* a = x + i * x_stride_ + row * most;
          panels_.simd().multiply({.a = {a, 0, channel_offsets_.data()},
                                   .rows = rows,
                                   .taps = std::span(tile_offsets_).first(block.count),
                                   .depth = 1,
                                   .panel = dy + i * dy_stride_,
                                   .columns = width,
                                   .y = sums + i * sum_stride_,
                                   .y_stride = width,
                                   .next = {a + x_stride_, static_cast<size_t>(rows * most)}});
        }
        adjoints_.taps(sums, rows, width, sum_stride_,
                       {block.result + row * filters + first, panels_.Columns(panel), filters,
                        channels * filters, block.add});
      }
    }
  }

 private:
  static constexpr int64_t kTiles = 96;

  Image image_;
  Layout layout_;
  Panels panels_;
  SumSplit split_;
  // These are the distances from one position to the next in the three scratch buffers.
  int64_t x_stride_;
  int64_t dy_stride_;
  int64_t sum_stride_;
  // These hold the offset of each tile and of each channel within one position of transformed x.
  std::vector<int64_t> tile_offsets_;
  std::vector<int64_t> channel_offsets_;
  WinogradLoops loops_ = SimdWinograd(4);
  WinogradAdjoints adjoints_ = SimdWinogradAdjoints();
};

// Builds the kernel around either method.
template <class Method>
Prepared PrepareFor(const Method& method, const PrepareContext& p) {
  const Dims& w = p.output(0).dims;
  return Prepared(p)
      .Want(0, method.layout())
      .Want(1, Layout::ChannelsLast(p.input(1).dims))
      .Give(0, Layout::Ordered(w, Concatenate(SpatialAxes(w.size()), {1, 0})))
      .Scratch(method.split().ScratchBytes(method.worker_bytes()))
      .Implementation(SimdName())
      .Run([method](ExecutionContext& c) {
        method.split().Run(c, method.worker_bytes(),
                           [&](const SumSplit::Block& block) { method.Add(block, c); });
      });
}

// Returns why neither method takes the problem, or "".
std::string_view Refusal(const ConvWeightsGrad& op, const PrepareContext& p) {
  const Dims& w = p.output(0).dims;
  if (op.forward.groups != 1) return "it has groups";
  if (p.input(0).dims.Contains(0)) return "an operand is empty";
  const double multiply_adds =
      static_cast<double>(NumElements(p.input(1).dims)) * NumElements(w) / w[0];
  return multiply_adds < 1 << 17 ? "the problem is too small to gain" : "";
}

Prepared PrepareDirect(const ConvWeightsGrad& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Dims& w = p.output(0).dims;
  const std::optional<Image> image = ImageOf(WindowOf(op.forward, x.dims, w), w[1]);
  for (const std::string_view why : {Refusal(op, p), WindowsRefusal(image, x.dims[0])}) {
    if (!why.empty()) return Decline(why);
  }
  const DirectGrad direct(*image, x, w[0], p.threads());
  if (IsScratchTooLarge(direct.band_bytes(), NumElements(x.dims) + NumElements(p.input(1).dims)))
    return Decline(kTooMuchPadding);
  return PrepareFor(direct, p);
}

Prepared PrepareWinograd(const ConvWeightsGrad& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Dims& w = p.output(0).dims;
  const Window window = WindowOf(op.forward, x.dims, w);
  if (!SuitsWinograd(window)) return Decline(kNotThreeByThree);
  for (const std::string_view why : {Refusal(op, p), WinogradRefusal(p)}) {
    if (!why.empty()) return Decline(why);
  }
  const Image image = *ImageOf(window, w[1]);
  const Panels panels(w[1], w[0]);
  const double rows = 36.0 * x.dims[0] * TilesOf(image, 4);
  // Each block's sums must be transformed too. That is priced like a fetch of 36 weight matrices.
  if (ProductCost(panels, 9.0 * x.dims[0] * TilesOf(image, 1), 9) <=
      ProductCost(panels, rows, 36) + TransformCost(rows, w[1], w[0]))
    return Decline(kNoGain);
  // The rounding error of an outlier in x must not show where the upstream gradient is zero, so x
  // is tested. dy needs no such test, because every result depends on all of it. For dy it is
  // enough that the result is finite.
  const DynamicRangeTest range_test(image, x.dims[0], /*groups=*/1, /*reach=*/3,
                                    EmptyPrologue(p).parts);
  if (range_test.HasEmptyWindows()) return Decline(kEmptyWindows);
  Prepared prepared = PrepareFor(WinogradGrad(image, x, w[0], p.threads()), p);
  return prepared
      .Scratch(std::max(prepared.contract().scratch_bytes, range_test.ScratchBytes(p.threads())))
      .OnlyIf([range_test, gains = std::vector(w[1], 1.F)](ExecutionContext& c) {
        return range_test(c, gains.data());
      })
      .KeepIf([](ExecutionContext& c) { return ValueRange().Contains(RangeOf(c.output(0))); });
}

}  // namespace

void RegisterWeightsGrad(Registry& registry) {
  registry.AddKernel<ConvWeightsGrad>(kTunedBackend, "winograd", {DType::kF32}, PrepareWinograd);
  registry.AddKernel<ConvWeightsGrad>(kTunedBackend, "direct", {DType::kF32}, PrepareDirect);
}

}  // namespace oarlock::internal::kernels::tuned
