// The gradient of a convolution's weights, as a product whose depth runs over the pixels, or over
// Winograd's tiles. The result lies as [kernel..., channels, filters].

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

// The rows of the result that meet a panel at a time.
constexpr int64_t kRows = 48;

// How threads share the sum over `units` pixels or tiles. They split the panels if the result is
// large. Else each sums some of the units into a result of its own. The split is fixed, so that
// every run rounds alike.
class Shares {
 public:
  // Blocks are multiples of `step`, and about `longest` at most.
  Shares(int64_t units, int64_t step, int64_t longest, const Panels& panels, int64_t floats,
         int threads)
      : steps_(units / step),
        step_(step),
        panels_(panels.count()),
        floats_(floats),
        groups_(floats * int64_t{sizeof(float)} > CacheBytes() ? std::min<int64_t>(threads, panels_)
                                                               : 1),
        sums_(std::min(threads / groups_, steps_)),
        blocks_(std::min(steps_ / sums_, CeilDiv(units, longest * sums_))) {}

  int64_t most_units() const { return CeilDiv(steps_, sums_ * blocks_) * step_; }
  int64_t most_panels() const { return CeilDiv(panels_, groups_); }
  int64_t ScratchBytes(int64_t worker_bytes) const {
    return groups_ * sums_ * worker_bytes + (sums_ - 1) * floats_ * sizeof(float);
  }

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
  int64_t groups_;
  int64_t sums_;
  int64_t blocks_;  // Of each sum.
};

// The windows' roles are swapped: a row of the product is a place in the window, and each pixel is
// a tap of depth 1.
class Direct {
 public:
  Direct(const Image& image, const TensorDesc& x, int64_t filters, int threads)
      : windows_(image, x, /*changed=*/false),
        filters_(filters),
        shares_(x.dims[0] * TilesOf(image, 1), windows_.step(), kPixels, Panels(1, filters),
                image.h.kernel * image.w.kernel * image.channels * filters, threads),
        band_bytes_(windows_.ScratchBytes(shares_.most_units())),
        panel_floats_(shares_.most_units() * Panels(1, filters).widest()) {
    const std::vector<int64_t> taps = windows_.Taps();
    const int64_t run = image.h.kernel * image.w.kernel * image.channels / std::ssize(taps);
    for (const int64_t tap : taps) {
      for (int64_t i = 0; i < run; ++i) places_.push_back(tap + i);
    }
  }

  Layout layout() const { return windows_.layout(); }
  const Shares& shares() const { return shares_; }
  int64_t band_bytes() const { return band_bytes_; }
  int64_t worker_bytes() const {
    return band_bytes_ + AlignUp(shares_.most_panels() * panel_floats_ * sizeof(float));
  }

  void Add(const Shares::Block& block, const ExecutionContext& c) const {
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
    const int64_t parts = CeilDiv(std::ssize(places_), kRows);
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t row = part * std::ssize(places_) / parts;
      for (int64_t panel = block.first_panel; panel < block.last_panel; ++panel) {
        float* y = block.result + row * filters_ + panels.Begin(panel);
        // Each block is summed from zero, so that a long sum does not drift.
        panels.simd().multiply({.a = {pixels.data, 0, places_.data() + row},
                                .rows = (part + 1) * std::ssize(places_) / parts - row,
                                .taps = {pixels.offsets, static_cast<size_t>(block.count)},
                                .depth = 1,
                                .panel = packed(panel),
                                .columns = panels.Columns(panel),
                                .y = y,
                                .y_stride = filters_,
                                .tail = {.before = block.add ? y : nullptr}});
      }
    }
  }

 private:
  static constexpr int64_t kPixels = 192;

  Windows windows_;
  int64_t filters_;
  Shares shares_;
  int64_t band_bytes_;
  int64_t panel_floats_;
  std::vector<int64_t> places_;
};

// A block of tiles of x lies as [position, vector of channels, tile, lane].
class Winograd {
 public:
  Winograd(const Image& image, const TensorDesc& x, int64_t filters, int threads)
      : image_(image),
        layout_(Layout::ChannelsLast(x.dims)),
        panels_(1, filters),
        shares_(x.dims[0] * TilesOf(image, 4), 1, kTiles, panels_, 9 * image.channels * filters,
                threads),
        x_stride_(Staggered(shares_.most_units() * WholeVectors(image.channels))),
        dy_stride_(Staggered(shares_.most_units() * panels_.widest())),
        sum_stride_(Staggered(kRows * panels_.widest())) {
    const int64_t lanes = panels_.simd().lanes;
    for (int64_t i = 0; i < shares_.most_units(); ++i) tiles_.push_back(i * lanes);
    for (int64_t i = 0; i < kRows; ++i)
      channels_.push_back(i / lanes * lanes * shares_.most_units() + i % lanes);
  }

  Layout layout() const { return layout_; }
  const Shares& shares() const { return shares_; }
  int64_t worker_bytes() const {
    return 36 * (x_stride_ + dy_stride_ + sum_stride_) * sizeof(float);
  }

  void Add(const Shares::Block& block, const ExecutionContext& c) const {
    const auto& [h, w, channels] = image_;
    const int64_t filters = panels_.columns();
    const int64_t most = shares_.most_units();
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
      for (int64_t row = 0; row < channels; row += kRows) {
        const int64_t rows = std::min(kRows, channels - row);
        for (int64_t i = 0; i < 36; ++i) {
          const float* a = x + i * x_stride_ + row * most;
          panels_.simd().multiply({.a = {a, 0, channels_.data()},
                                   .rows = rows,
                                   .taps = std::span(tiles_).first(block.count),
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
  Shares shares_;
  // From one position to the next.
  int64_t x_stride_;
  int64_t dy_stride_;
  int64_t sum_stride_;
  std::vector<int64_t> tiles_;
  std::vector<int64_t> channels_;
  WinogradLoops loops_ = SimdWinograd(4);
  WinogradAdjoints adjoints_ = SimdWinogradAdjoints();
};

template <class Method>
Prepared PrepareFor(const Method& method, const PrepareContext& p) {
  const Dims& w = p.output(0).dims;
  return Prepared(p)
      .Want(0, method.layout())
      .Want(1, Layout::ChannelsLast(p.input(1).dims))
      .Give(0, Layout::Ordered(w, Concatenate(SpatialAxes(w.size()), {1, 0})))
      .Scratch(method.shares().ScratchBytes(method.worker_bytes()))
      .Implementation(SimdName())
      .Run([method](ExecutionContext& c) {
        method.shares().Run(c, method.worker_bytes(),
                            [&](const Shares::Block& block) { method.Add(block, c); });
      });
}

// Why neither method takes the problem, or "".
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
  const Direct direct(*image, x, w[0], p.threads());
  if (DwarfsTheData(direct.band_bytes(), NumElements(x.dims) + NumElements(p.input(1).dims)))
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
  // The sums of a block are transformed too, which counts as a fetch of the weights does.
  if (ProductCost(panels, 9.0 * x.dims[0] * TilesOf(image, 1), 9) <=
      ProductCost(panels, rows, 36) + TransformCost(rows, w[1], w[0]))
    return Decline(kNoGain);
  // An outlier of x must not show through where the upstream gradient is zero. Every result depends
  // on all of that gradient, so it is enough that the result is finite.
  const EvennessTest is_even(image, x.dims[0], /*groups=*/1, /*reach=*/3, EmptyPrologue(p).parts);
  if (is_even.HasEmptyWindows()) return Decline(kEmptyWindows);
  Prepared prepared = PrepareFor(Winograd(image, x, w[0], p.threads()), p);
  return prepared
      .Scratch(std::max(prepared.contract().scratch_bytes, is_even.ScratchBytes(p.threads())))
      .OnlyIf([is_even, gains = std::vector(w[1], 1.F)](ExecutionContext& c) {
        return is_even(c, gains.data());
      })
      .KeepIf([](ExecutionContext& c) { return ValueRange().Contains(RangeOf(c.output(0))); });
}

}  // namespace

void RegisterWeightsGrad(Registry& registry) {
  registry.AddKernel<ConvWeightsGrad>(kTunedBackend, "winograd", {DType::kF32}, PrepareWinograd);
  registry.AddKernel<ConvWeightsGrad>(kTunedBackend, "direct", {DType::kF32}, PrepareDirect);
}

}  // namespace oarlock::internal::kernels::tuned
