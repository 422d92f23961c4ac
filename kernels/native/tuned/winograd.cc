// 3 x 3 convolution with a stride of 1, in a quarter to a half of the products. A block of tiles is
// transformed, multiplied and transformed back while it is in cache.

#include <algorithm>
#include <vector>

#include "oarlock/kernels/native/tuned/finisher.h"
#include "oarlock/kernels/native/tuned/schedule.h"
#include "oarlock/kernels/native/tuned/tuned.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

int64_t Positions(int64_t side) { return (side + 2) * (side + 2); }

int64_t TilesOf(const Image& image, int64_t side) {
  return CeilDiv(image.h.output, side) * CeilDiv(image.w.output, side);
}

// The side of the best tile, or 1 for none. Costs are in vector multiply-adds.
int64_t BestSide(const Image& image, int64_t batch, const Panels& panels) {
  // What fetching a vector of weights from memory costs, and transforming one of data.
  const double fetch = KNOB("FETCH", 16) * panels.simd().lanes / 16.0;
  const double kTransform = KNOB("TRANS", 8);
  const double in = CeilDiv(image.channels, panels.simd().lanes);
  const double out = CeilDiv(panels.columns(), panels.simd().lanes);
  const auto cost = [&](int64_t side) {
    const double tiles = batch * TilesOf(image, side);
    const double products = image.channels * out * (std::max(tiles, fetch) + fetch / 4);
    return side == 1 ? 9 * products : Positions(side) * (products + kTransform * tiles * (in + out));
  };
  return std::ranges::min({1, 2, 4}, {}, cost);
}

class Winograd {
 public:
  Winograd(const Image& image, int64_t batch, int64_t side, const Panels& panels, int threads)
      : image_(image),
        side_(side),
        tiles_(batch * TilesOf(image, side)),
        panels_(panels),
        loops_(SimdWinograd(side)),
        in_width_(CeilDiv(image.channels, panels.simd().lanes) * panels.simd().lanes),
        out_width_(panels.Width(panels.count() - 1)),
        schedule_({tiles_, Positions(side) * (in_width_ + out_width_) * int64_t{sizeof(float)}, packed_bytes()},
                  panels, threads) {}

  int64_t packed_bytes() const { return Positions(side_) * panels_.bytes(); }
  int64_t worker_floats() const { return Positions(side_) * (Stride(in_width_) + Stride(out_width_)); }

  // Each panel has a matrix for every position.
  void Pack(const float* weights, float* packed) const {
    const Panels taps(9 * image_.channels, panels_.columns());
    ParallelFor(taps.count(), 1, [&](int64_t begin, int64_t end) {
      std::vector<float> plain(taps.depth() * out_width_);
      for (int64_t panel = begin; panel < end; ++panel) {
        taps.Pack({weights, taps.depth(), 9, 9, 1}, panel, plain.data());
        loops_.weights(plain.data(), image_.channels * taps.Width(panel),
                       packed + Positions(side_) * panels_.Offset(panel));
      }
    });
  }

  void Run(const Finisher& finisher, ExecutionContext& c) const {
    const Tail tail = finisher.Bind(c);
    schedule_.Run(tiles_, [&](const Schedule::Task& task) {
      float* inputs = c.scratch<float>() + task.worker * worker_floats();
      float* products = inputs + Positions(side_) * Stride(in_width_);
      const int64_t count = task.end - task.begin;
      if (task.fresh) {
        loops_.input({image_, task.begin, count, in_width_, Stride(in_width_)}, c.input(0).raw<float>(), inputs);
      }
      for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel) {
        const int64_t width = panels_.Width(panel);
        Product product{.a = {inputs, in_width_},
                        .rows = count,
                        .taps = kOneTap,
                        .depth = image_.channels,
                        .panel = c.input(1).raw<float>() + Positions(side_) * panels_.Offset(panel),
                        .columns = width,
                        .y = products,
                        .y_stride = width,
                        .prefetch = true};
        for (int64_t i = 0; i < Positions(side_); ++i) {
          panels_.simd().multiply(product);
          product.a.data += Stride(in_width_);
          product.panel += image_.channels * width;
          product.y += Stride(width);
        }
        const int64_t column = panels_.Begin(panel);
        loops_.output({{image_.h, image_.w, panels_.columns()}, task.begin, count, width, Stride(width)},
                      products, panels_.Columns(panel), tail.At(column, column),
                      c.output(0).mutable_raw<float>() + column);
      }
      Rest(task, finisher, c);
    });
  }

 private:
  // From one position to the next: an odd number of cache lines, so that they fall in different sets.
  int64_t Stride(int64_t width) const { return (CeilDiv(schedule_.most_rows() * width, 16) | 1) * 16; }

  void Rest(const Schedule::Task& task, const Finisher& finisher, ExecutionContext& c) const {
    const int64_t height = image_.h.output;
    const int64_t width = image_.w.output;
    const int64_t across = CeilDiv(width, side_);
    const int64_t down = CeilDiv(height, side_);
    const int64_t channels = panels_.columns();
    const int64_t first = panels_.Begin(task.first_panel);
    const int64_t columns = std::min(channels, panels_.Begin(task.last_panel)) - first;
    for (int64_t tile = task.begin, run = 0; tile < task.end; tile += run) {
      run = std::min(task.end - tile, across - tile % across);
      const int64_t top = tile / across % down * side_;
      const int64_t left = tile % across * side_;
      for (int64_t row = top; row < std::min(height, top + side_); ++row) {
        const int64_t pixel = (tile / across / down * height + row) * width + left;
        finisher.Rest(c, pixel * channels + first, columns, std::min(run * side_, width - left), channels);
      }
    }
  }

  Image image_;
  int64_t side_;
  int64_t tiles_;
  Panels panels_;
  WinogradLoops loops_;
  int64_t in_width_;
  int64_t out_width_;
  Schedule schedule_;
};

Prepared Prepare(const Conv& op, const std::vector<PostOp>& post_ops, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& w = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, w);
  const Dims ones = {1, 1};
  if (op.groups != 1 || window.kernel != Dims{3, 3} || window.strides != ones || window.dilations != ones)
    return Decline("it is not a dense 3 x 3 window with a stride of 1");
  if (p.options().strict_math) return Decline("it rounds more, and spreads a NaN over a tile");
  if (const std::string why = ProductRefusal(p, NumElements(y), 9 * w[1]); !why.empty()) return Decline(why);
  if (SimdWinograd(2).input == nullptr) return Decline("it needs AVX2");
const Image image = *ImageOf(window, w[1]);
  const Panels panels(w[1], w[0]);
  const int64_t side = BestSide(image, x[0], panels);
  if (side == 1) return Decline("the transforms or the larger weights would cost more than they save");
  if (side == 2 && RoundsToBf16(p, w[1])) return Decline("oneDNN multiplies in bf16");

  const Winograd winograd(image, x[0], side, panels, p.threads());
  Prepared prepared(p);
  const Finisher finisher(post_ops, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p, prepared);
  return prepared.Want(0, Layout::ChannelsLast(x))
      .Pack(1, StrCat("winograd ", side), winograd.packed_bytes(),
            [=](const Tensor& weights, std::byte* packed) {
              winograd.Pack(weights.raw<float>(), reinterpret_cast<float*>(packed));
            })
      .Scratch(winograd.worker_floats() * sizeof(float) * p.threads())
      .Implementation(StrCat(SimdName(), ":F", side))
      .Run([=](ExecutionContext& c) { winograd.Run(finisher, c); });
}

}  // namespace

void RegisterWinograd(Registry& registry) { AddTuned<Conv>(registry, "winograd", Prepare); }

}  // namespace oarlock::internal::native
