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

enum class Method : uint8_t { kDirect, kTwo, kFour, kLate };

// Costs are in vector multiply-adds.
Method BestMethod(const Image& image, int64_t batch, const Panels& panels) {
  // What it costs to fetch a vector of weights from memory, and to transform one of data.
  const double fetch = KNOB("FETCH", 16) * panels.simd().lanes / 16.0;
  const double kTransform = KNOB("TRANS", 8);
  const double in = CeilDiv(image.channels, panels.simd().lanes);
  const double out = CeilDiv(panels.columns(), panels.simd().lanes);
  const auto cost = [&](Method method) {
    using enum Method;
    const int64_t side = method == kDirect ? 1 : method == kTwo ? 2 : 4;
    const int64_t tiles = batch * TilesOf(image, side);
    // For each channel and vector of filters. Fetching hides behind arithmetic only in part.
    const double work =
        method == kLate ? KNOB("LATE", 204) * CeilDiv(tiles, 4) : Positions(side) * tiles;
    const double memory = fetch * (method == kLate ? 9 : Positions(side));
    const double products =
        std::max(work, memory) + std::min(work, memory) * KNOB("OVER", 70) / 100;
    return image.channels * out * products +
           (side > 1 ? Positions(side) * kTransform * tiles * (in + out) : 0);
  };
  using enum Method;
  // Weights that stay in cache cost nothing to fetch again.
  const bool late = SimdLateProducts() != nullptr && 36 * panels.bytes() > CacheBytes();
  return std::ranges::min({kDirect, kTwo, kFour, late ? kLate : kFour}, {}, cost);
}

// Finisher::Rest on the tiles [begin, end), for `columns` channels from `first` on.
void FinishTiles(const Image& output, int64_t side, int64_t begin, int64_t end, int64_t first,
                 int64_t columns, const Finisher& finisher, ExecutionContext& c) {
  if (!finisher.has_rest()) return;
  const int64_t height = output.h.output;
  const int64_t width = output.w.output;
  const int64_t across = CeilDiv(width, side);
  const int64_t down = CeilDiv(height, side);
  for (int64_t tile = begin, run = 0; tile < end; tile += run) {
    run = std::min(end - tile, across - tile % across);
    const int64_t top = tile / across % down * side;
    const int64_t left = tile % across * side;
    for (int64_t row = top; row < std::min(height, top + side); ++row) {
      const int64_t pixel = (tile / across / down * height + row) * width + left;
      finisher.Rest(c, pixel * output.channels + first, columns, std::min(run * side, width - left),
                    output.channels);
    }
  }
}

// For a few tiles and many weights, which are kept as they are: transformed ones would be four
// times as many to fetch.
class LateWinograd {
 public:
  LateWinograd(const Image& image, int64_t batch, int64_t filters)
      : image_(image),
        tiles_(batch * TilesOf(image, 4)),
        strips_(9 * image.channels, filters, /*most_vectors=*/1) {}

  static std::string format() { return "F4late"; }
  int64_t packed_bytes() const { return strips_.bytes(); }
  int64_t worker_floats() const { return CeilDiv(tiles_, 4) * group_floats() + kGroup; }

  void Pack(const float* weights, std::byte* packed) const {
    strips_.Pack({weights, strips_.depth(), 1}, packed);
  }

  void Run(const Finisher& finisher, ExecutionContext& c) const {
    const Tail tail = finisher.Bind(c);
    const Image output{image_.h, image_.w, strips_.columns()};
    const int64_t groups = CeilDiv(tiles_, 4);
    const auto tiles = [&](const Image& image, int64_t group) {
      return WinogradTiles{image, 4 * group, std::min<int64_t>(4, tiles_ - 4 * group),
                           16,    4 * 16,    kGroup / 16};
    };
    ParallelTasks(strips_.count(), [&](TaskQueue& queue, int worker) {
      float* products = c.scratch<float>() + worker * worker_floats();
      float* inputs = products + kGroup;
      if (tiles_ % 4 != 0) std::fill_n(inputs + (groups - 1) * group_floats(), group_floats(), 0.F);
      for (int64_t group = 0; group < groups; ++group)
        loops_.input(tiles(image_, group), c.input(0).raw<float>(),
                     inputs + group * group_floats());
      for (int64_t strip = 0; queue.Next(strip);) {
        const int64_t column = strips_.Begin(strip);
        for (int64_t group = 0; group < groups; ++group) {
          multiply_(inputs + group * group_floats(),
                    c.input(1).raw<float>() + strips_.Offset(strip), image_.channels, products,
                    group, groups);
          loops_.output(tiles(output, group), products, strips_.Columns(strip),
                        tail.At(column, column), c.output(0).mutable_raw<float>() + column);
        }
        FinishTiles(output, 4, 0, tiles_, column, strips_.Columns(strip), finisher, c);
      }
    });
  }

 private:
  // Four tiles, for one vector of channels.
  static constexpr int64_t kGroup = 36 * 4 * 16;
  int64_t group_floats() const { return CeilDiv(image_.channels, 16) * kGroup; }

  Image image_;
  int64_t tiles_;
  Panels strips_;
  WinogradLoops loops_ = SimdWinograd(4);
  LateProducts multiply_ = SimdLateProducts();
};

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
        schedule_({tiles_, Positions(side) * (in_width_ + out_width_) * int64_t{sizeof(float)},
                   packed_bytes()},
                  panels, threads) {}

  std::string format() const { return StrCat("F", side_); }
  int64_t packed_bytes() const { return Positions(side_) * panels_.bytes(); }
  int64_t worker_floats() const {
    return Positions(side_) * (Stride(in_width_) + Stride(out_width_));
  }

  // Each panel has a matrix for every position.
  void Pack(const float* weights, std::byte* packed) const {
    const Panels taps(9 * image_.channels, panels_.columns());
    ParallelFor(taps.count(), 1, [&](int64_t begin, int64_t end) {
      std::vector<float> plain(taps.depth() * out_width_);
      for (int64_t panel = begin; panel < end; ++panel) {
        taps.Pack({weights, taps.depth(), 9, 9, 1}, panel, plain.data());
        loops_.weights(plain.data(), image_.channels * taps.Width(panel),
                       reinterpret_cast<float*>(packed) + Positions(side_) * panels_.Offset(panel));
      }
    });
  }

  void Run(const Finisher& finisher, ExecutionContext& c) const {
    const Tail tail = finisher.Bind(c);
    const Image output{image_.h, image_.w, panels_.columns()};
    schedule_.Run(tiles_, [&](const Schedule::Task& task) {
      float* inputs = c.scratch<float>() + task.worker * worker_floats();
      float* products = inputs + Positions(side_) * Stride(in_width_);
      const int64_t count = task.end - task.begin;
      if (task.fresh) {
        loops_.input({image_, task.begin, count, in_width_, Stride(in_width_)},
                     c.input(0).raw<float>(), inputs);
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
                        .y_stride = width};
        for (int64_t i = 0; i < Positions(side_); ++i) {
          product.next = After(product.panel, image_.channels * width);
          panels_.simd().multiply(product);
          product.a.data += Stride(in_width_);
          product.panel += image_.channels * width;
          product.y += Stride(width);
        }
        const int64_t column = panels_.Begin(panel);
        loops_.output({output, task.begin, count, width, Stride(width)}, products,
                      panels_.Columns(panel), tail.At(column, column),
                      c.output(0).mutable_raw<float>() + column);
      }
      const int64_t first = panels_.Begin(task.first_panel);
      FinishTiles(output, side_, task.begin, task.end, first,
                  std::min(output.channels, panels_.Begin(task.last_panel)) - first, finisher, c);
    });
  }

 private:
  // From one position to the next: an odd number of cache lines, so that they fall in different
  // sets.
  int64_t Stride(int64_t width) const {
    return (CeilDiv(schedule_.most_rows() * width, 16) | 1) * 16;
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

template <class Form>
Prepared PrepareFor(const Form& form, const Ending& ending, PrepareContext& p) {
  Prepared prepared(p);
  const Finisher finisher(ending, Layout::ChannelsLast(p.output(0).dims), 1, /*overwrite=*/true, p,
                          prepared);
  return prepared.Want(0, Layout::ChannelsLast(p.input(0).dims))
      .Pack(1, form.format(), form.packed_bytes(),
            [=](const Tensor& weights, std::byte* packed) {
              form.Pack(weights.raw<float>(), packed);
            })
      .Scratch(form.worker_floats() * sizeof(float) * p.threads())
      .Implementation(StrCat(SimdName(), ":", form.format()))
      .Run([=](ExecutionContext& c) { form.Run(finisher, c); });
}

Prepared Prepare(const Conv& op, const Ending& ending, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& w = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, w);
  const Dims ones = {1, 1};
  if (op.groups != 1 || window.kernel != Dims{3, 3} || window.strides != ones ||
      window.dilations != ones)
    return Decline("it is not a dense 3 x 3 window with a stride of 1");
  if (p.options().strict_math) return Decline("it rounds more, and spreads a NaN over a tile");
  if (const std::string why = ProductRefusal(p, NumElements(y), 9 * w[1]); !why.empty())
    return Decline(why);
  if (SimdWinograd(2).input == nullptr) return Decline("it needs AVX2");
  const Image image = *ImageOf(window, w[1]);
  const Panels panels(w[1], w[0]);
  const Method method = BestMethod(image, x[0], panels);
  if (method == Method::kDirect)
    return Decline("the transforms or the larger weights would cost more than they save");
  if ((method != Method::kFour || w[1] >= KNOB("WBF", 128)) && RoundsToBf16(p, w[1]))
    return Decline("oneDNN multiplies in bf16");
  if (method == Method::kLate) return PrepareFor(LateWinograd(image, x[0], w[0]), ending, p);
  return PrepareFor(Winograd(image, x[0], method == Method::kTwo ? 2 : 4, panels, p.threads()),
                    ending, p);
}

}  // namespace

void RegisterWinograd(Registry& registry) { AddTuned<Conv>(registry, "winograd", Prepare); }

}  // namespace oarlock::internal::native
