// Convolution along one axis with a stride of 1 and any dilation, in about half of the products.
// The taps go in fours, and each four meets the transformed tiles one group further on.

#include <algorithm>
#include <vector>

#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/kernels/tuned/winograd/guard.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

class Line {
 public:
  Line(const WindowAxis& axis, const Panels& panels, int threads)
      : axis_(axis),
        panels_(panels),
        fours_(CeilDiv(axis.kernel, 4)),
        tiles_(CeilDiv(axis.output, 4 * axis.dilation) * axis.dilation),
        in_width_(WholeVectors(panels.depth())),
        schedule_({tiles_,
                   ((kLinePositions + 4) * in_width_ + kLinePositions * panels.widest()) *
                       int64_t{sizeof(float)},
                   packed_bytes(), axis.dilation},
                  panels, threads) {
    for (int64_t i = 0; i < fours_; ++i) taps_.push_back(i * axis.dilation * in_width_);
  }

  // For a line.
  double cost() const {
    const double overlap = static_cast<double>(overlap_tiles()) / schedule_.most_rows();
    return ProductCost(panels_, matrices() * tiles_, matrices()) +
           TransformCost(kLinePositions * tiles_ * (1 + overlap / 2), in_width_, panels_.columns());
  }
  int64_t packed_bytes() const { return matrices() * panels_.bytes(); }
  int64_t worker_floats() const {
    return kLinePositions * (in_stride() + out_stride()) +
           AlignUp(BandPixels(schedule_.most_rows()) * panels_.depth());
  }

  // A panel has the fours of one position together.
  void Pack(const float* weights, std::byte* packed) const {
    const Panels taps(axis_.kernel * panels_.depth(), panels_.columns());
    ParallelFor(taps.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t size = panels_.depth() * panels_.Width(panel);
        std::vector<float> plain(4 * fours_ * size);
        taps.Pack({weights, taps.depth(), axis_.kernel, axis_.kernel, 1}, panel, plain.data());
        float* to = reinterpret_cast<float*>(packed) + matrices() * panels_.Offset(panel);
        for (int64_t i = 0; i < fours_; ++i, to += size) {
          loops_.weights(&plain[4 * i * size], size, fours_ * size, to);
          if (i < axis_.kernel / 4)
            std::copy_n(&plain[(4 * i + 3) * size], size,
                        to + (kLinePositions - 1) * fours_ * size);
        }
      }
    });
  }

  void Run(int64_t line, const PrologueRunner& prefix, const EpilogueRunner& finisher,
           ExecutionContext& c) const {
    const RegisterEpilogue tail = finisher.Bind(c);
    const int64_t filters = panels_.columns();
    schedule_.Run(tiles_, [&](const Schedule::Task& task) {
      float* inputs = c.scratch<float>() + task.worker * worker_floats();
      float* products = inputs + kLinePositions * in_stride();
      float* band = products + kLinePositions * out_stride();
      const int64_t count = task.end - task.begin;
      const int64_t groups = count / axis_.dilation;
      if (task.fresh) {
        Fill(line, 4 * task.begin - axis_.pad_begin, BandPixels(count), prefix, c, band);
        loops_.input({groups + fours_ - 1, axis_.dilation, panels_.depth(), in_width_, in_stride()},
                     band, inputs);
      }
      const int64_t start = (line * axis_.output + 4 * task.begin) * filters;
      const int64_t pixels = std::min(4 * count, axis_.output - 4 * task.begin);
      // Once the weights are in cache, the products fetch the result's place and the next input.
      const bool cached = schedule_.resident() && !task.first;
      const std::span<const float> result(c.output(0).raw<float>() + start, pixels * filters);
      const auto following =
          After(c.input(0).raw<float>() +
                    (line * axis_.input + std::min(4 * task.begin, axis_.input)) * panels_.depth(),
                4 * count * panels_.depth());
      for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel) {
        const int64_t column = panels_.Begin(panel);
        const auto ahead = panel == 0 ? result : Share(following, panel - 1, panels_.count() - 1);
        Multiply(inputs, count, c.input(1).raw<float>(), panel,
                 cached ? ahead : std::span<const float>(), products);
        loops_.output({groups, axis_.dilation, filters, panels_.Width(panel), out_stride()},
                      products, panels_.Columns(panel), pixels, tail.At(start + column, column),
                      c.output(0).mutable_raw<float>() + start + column);
      }
      const int64_t first = panels_.Begin(task.first_panel);
      finisher.Rest(c, start + first, std::min(filters, panels_.Begin(task.last_panel)) - first,
                    pixels, filters);
    });
  }

 private:
  // The last position is the last tap of a four, and so is left out of one that is not full.
  int64_t matrices() const { return (kLinePositions - 1) * fours_ + axis_.kernel / 4; }
  int64_t overlap_tiles() const { return (fours_ - 1) * axis_.dilation; }
  int64_t in_stride() const {
    return Staggered((schedule_.most_rows() + overlap_tiles()) * in_width_);
  }
  int64_t out_stride() const { return Staggered(schedule_.most_rows() * panels_.widest()); }
  int64_t BandPixels(int64_t tiles) const {
    return 4 * (tiles + overlap_tiles()) + 3 * axis_.dilation;
  }

  void Fill(int64_t line, int64_t first, int64_t pixels, const PrologueRunner& prefix,
            const ExecutionContext& c, float* band) const {
    const int64_t channels = panels_.depth();
    const auto [begin, end] = StepsWithin(first, 1, pixels, axis_.input);
    const int64_t origin = line * axis_.input + first;
    std::fill_n(band, begin * channels, 0.F);
    if (begin < end)
      prefix.Copy(c, (origin + begin) * channels, (origin + end) * channels,
                  band + begin * channels);
    std::fill(band + end * channels, band + pixels * channels, 0.F);
  }

  void Multiply(const float* inputs, int64_t rows, const float* weights, int64_t panel,
                std::span<const float> ahead, float* products) const {
    const int64_t width = panels_.Width(panel);
    const int64_t size = fours_ * panels_.depth() * width;
    weights += matrices() * panels_.Offset(panel);
    for (int64_t i = 0; i < kLinePositions; ++i, weights += size) {
      // With no taps, the sums are zero.
      panels_.simd().multiply(
          {.a = {inputs + i * in_stride(), in_width_},
           .rows = rows,
           .taps = std::span(taps_).first(i + 1 < kLinePositions ? fours_ : axis_.kernel / 4),
           .depth = panels_.depth(),
           .panel = weights,
           .columns = width,
           .y = products + i * out_stride(),
           .y_stride = width,
           .next = ahead.empty() ? After(weights, size) : Share(ahead, i, kLinePositions)});
    }
  }

  WindowAxis axis_;
  Panels panels_;
  int64_t fours_;
  int64_t tiles_;
  int64_t in_width_;
  Schedule schedule_;
  std::vector<int64_t> taps_;
  LineLoops loops_ = SimdLine();
};

Prepared PrepareWinogradLine(const Conv& op, const EpilogueSpec& ending, PrepareContext& p,
                             const PrologueSpec& opening) {
  const Dims& x = p.input(0).dims;
  const Dims& w = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  const std::optional<Image> image = ImageOf(WindowOf(op, x, w), w[1]);
  if (op.groups != 1 || !image || !IsLine(*image) || image->h.stride != 1 || image->h.kernel < 3)
    return Decline(
        "it is not a dense window along one axis, with 3 taps or more and a stride of 1");
  const WindowAxis& axis = image->h;
  if (const std::string why = WinogradRefusal(p, NumElements(y), axis.kernel * w[1]); !why.empty())
    return Decline(why);
  if (MayRoundToBf16(p, w[1])) return Decline(kBf16IsFaster);
  if (axis.pad_begin + axis.pad_end > 2 * axis.input)
    return Decline("the padding is far larger than the data");
  const Panels panels(w[1], w[0]);
  const Line line(axis, panels, p.threads());
  if (ProductCost(panels, 1.0 * x[0] * axis.output * axis.kernel, axis.kernel) <=
      x[0] * line.cost())
    return Decline(kNoGain);

  Prepared prepared(p);
  const EpilogueRunner finisher(ending, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p,
                                prepared);
  const PrologueRunner prefix(opening, Layout::ChannelsLast(x), p, prepared);
  prepared.Want(0, Layout::ChannelsLast(x))
      .Pack(1, "F4 along a line", line.packed_bytes(),
            [=](const Tensor& weights, std::byte* packed) {
              line.Pack(weights.raw<float>(), packed);
            })
      .Scratch(line.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([=, lines = x[0]](ExecutionContext& c) {
        for (int64_t i = 0; i < lines; ++i) line.Run(i, prefix, finisher, c);
      });
  // A tile has three more outputs, and the last four of taps may have three that are zero.
  constexpr int64_t kReach = 6;
  const EvennessTest is_even(*image, x[0], /*groups=*/1, kReach, opening.parts,
                             opening.pre_ops.empty() ? std::nullopt : std::optional(prefix));
  return GuardWinograd(prepared, is_even, /*groups=*/1, /*transposed=*/false, p);
}

}  // namespace

void RegisterWinogradLine(Registry& registry) {
  AddTunedConv(registry, "winograd_1d", PrepareWinogradLine);
}

}  // namespace oarlock::internal::kernels::tuned
