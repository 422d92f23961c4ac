// The one-dimensional Winograd kernel computes a convolution with a stride of 1 and any dilation in
// about half of the multiplications. It cuts the filter into chunks of four taps and applies F(4,
// 4) to each. A tile also advances by four taps, so chunk i uses the same transformed tiles as
// chunk 0, but i groups further on. The chunks are therefore summed before the output transform, as
// the taps of one matrix product.
//
//   for each line of the batch:
//     parallel for each block of tiles and range of panels:     (Schedule)
//       unless this worker already has the block:
//         copy its pixels to a band, with the padding and the prologue
//         V[position, tile, channel] = input transform of the band
//       for each panel of filters:
//         for each of the 7 positions:
//           M[position, tile] = sum over chunks of
//                               V[position, tile + chunk * dilation] x U[panel, position, chunk]
//         y[tiles, panel] = register epilogue(output transform of M)
//       apply the remaining post-ops
//
// Each panel of the packed weights U holds a [channels, panel width] matrix for each position and
// chunk. Position 6 is a chunk's fourth tap, so a last chunk with fewer taps has no matrix there.
//
//    position 0                position 1              position 6
//   +---------+---------+-----+---------+-----+     +---------+-----+
//   | chunk 0 | chunk 1 | ... | chunk 0 | ... | ... | chunk 0 | ... |
//   +---------+---------+-----+---------+-----+     +---------+-----+

#include <algorithm>
#include <functional>
#include <vector>

#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/kernels/tuned/winograd/guard.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// Packs the weights for, and runs, the loop nest above.
class Winograd1d {
 public:
  Winograd1d(const WindowAxis& axis, const Panels& panels, int threads)
      : axis_(axis),
        panels_(panels),
        chunks_(CeilDiv(axis.kernel, 4)),
        tiles_(CeilDiv(axis.output, 4 * axis.dilation) * axis.dilation),
        in_width_(WholeVectors(panels.depth())),
        schedule_({tiles_,
                   ((kLinePositions + 4) * in_width_ + kLinePositions * panels.widest()) *
                       int64_t{sizeof(float)},
                   packed_bytes(), axis.dilation},
                  panels, threads) {
    for (int64_t i = 0; i < chunks_; ++i) taps_.push_back(i * axis.dilation * in_width_);
  }

  // Returns the cost of one line of the batch, in the units of costs.h.
  double cost() const {
    const double overlap = static_cast<double>(overlap_tiles()) / schedule_.max_rows();
    return ProductCost(panels_, matrices() * tiles_, matrices()) +
           TransformCost(kLinePositions * tiles_ * (1 + overlap / 2), in_width_, panels_.columns());
  }
  int64_t packed_bytes() const { return matrices() * panels_.bytes(); }
  int64_t worker_floats() const {
    return kLinePositions * (in_stride() + out_stride()) +
           AlignUp(BandPixels(schedule_.max_rows()) * panels_.depth());
  }

  void Pack(const Tensor& source, std::byte* packed) const {
    const auto* weights = source.raw<float>();
    const Panels taps(axis_.kernel * panels_.depth(), panels_.columns());
    ParallelFor(taps.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t size = panels_.depth() * panels_.Width(panel);
        std::vector<float> plain(4 * chunks_ * size);
        taps.Pack({weights, taps.depth(), axis_.kernel, axis_.kernel, 1}, panel, plain.data());
        float* to = reinterpret_cast<float*>(packed) + matrices() * panels_.Offset(panel);
        for (int64_t i = 0; i < chunks_; ++i, to += size) {
          loops_.weights(&plain[4 * i * size], size, chunks_ * size, to);
          if (i < axis_.kernel / 4)
            std::copy_n(&plain[(4 * i + 3) * size], size,
                        to + (kLinePositions - 1) * chunks_ * size);
        }
      }
    });
  }

  void Run(int64_t line, const PrologueRunner& prologue_runner, const EpilogueRunner& runner,
           ExecutionContext& c) const {
    const RegisterEpilogue epilogue = runner.Bind(c);
    const int64_t filters = panels_.columns();
    schedule_.Run(tiles_, [&](const Schedule::Task& task) {
      float* inputs = c.scratch<float>() + task.worker * worker_floats();
      float* products = inputs + kLinePositions * in_stride();
      float* band = products + kLinePositions * out_stride();
      const int64_t count = task.end - task.begin;
      const int64_t groups = count / axis_.dilation;
      if (task.new_rows) {
        Fill(line, 4 * task.begin - axis_.pad_begin, BandPixels(count), prologue_runner, c, band);
        loops_.input(
            {groups + chunks_ - 1, axis_.dilation, panels_.depth(), in_width_, in_stride()}, band,
            inputs);
      }
      const int64_t start = (line * axis_.output + 4 * task.begin) * filters;
      const int64_t pixels = std::min(4 * count, axis_.output - 4 * task.begin);
      // Once the weights are in cache, the microkernel prefetches other data instead: the result
      // during the first panel, and the next block's input during the others.
      const bool cached = schedule_.resident() && !task.first;
      const std::span<const float> result(c.output(0).raw<float>() + start, pixels * filters);
      const auto following =
          Ahead(c.input(kData).raw<float>() +
                    (line * axis_.input + std::min(4 * task.begin, axis_.input)) * panels_.depth(),
                4 * count * panels_.depth());
      for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel) {
        const int64_t column = panels_.Begin(panel);
        const auto ahead = panel == 0 ? result : SliceOf(following, panel - 1, panels_.count() - 1);
        Multiply(inputs, count, c.input(kWeights).raw<float>(), panel,
                 cached ? ahead : std::span<const float>(), products);
        loops_.output({groups, axis_.dilation, filters, panels_.Width(panel), out_stride()},
                      products, panels_.Columns(panel), pixels, epilogue.At(start + column, column),
                      c.output(0).mutable_raw<float>() + start + column);
      }
      const int64_t first = panels_.Begin(task.first_panel);
      runner.ApplyRest(c, start + first, std::min(filters, panels_.Begin(task.last_panel)) - first,
                       pixels, filters);
    });
  }

 private:
  // Returns the number of matrices in each panel of the packed weights.
  int64_t matrices() const { return (kLinePositions - 1) * chunks_ + axis_.kernel / 4; }
  // The later chunks read this many transformed tiles beyond the end of a block.
  int64_t overlap_tiles() const { return (chunks_ - 1) * axis_.dilation; }
  int64_t in_stride() const {
    return Staggered((schedule_.max_rows() + overlap_tiles()) * in_width_);
  }
  int64_t out_stride() const { return Staggered(schedule_.max_rows() * panels_.widest()); }
  int64_t BandPixels(int64_t tiles) const {
    return 4 * (tiles + overlap_tiles()) + 3 * axis_.dilation;
  }

  // Copies the pixels [first, first + pixels) of a line to `band`, with zeros for the padding.
  void Fill(int64_t line, int64_t first, int64_t pixels, const PrologueRunner& prologue_runner,
            const ExecutionContext& c, float* band) const {
    const int64_t channels = panels_.depth();
    const auto [begin, end] = StepsWithin(first, 1, pixels, axis_.input);
    const int64_t origin = line * axis_.input + first;
    std::fill_n(band, begin * channels, 0.F);
    if (begin < end)
      prologue_runner.Copy(c, (origin + begin) * channels, (origin + end) * channels,
                           band + begin * channels);
    std::fill(band + end * channels, band + pixels * channels, 0.F);
  }

  void Multiply(const float* inputs, int64_t rows, const float* weights, int64_t panel,
                std::span<const float> ahead, float* products) const {
    const int64_t width = panels_.Width(panel);
    const int64_t size = chunks_ * panels_.depth() * width;
    weights += matrices() * panels_.Offset(panel);
    for (int64_t i = 0; i < kLinePositions; ++i, weights += size) {
      // A filter of three taps has no matrix at the last position. The microkernel then writes
      // zeros.
      panels_.simd().multiply(
          {.a = {inputs + i * in_stride(), in_width_},
           .rows = rows,
           .taps = std::span(taps_).first(i + 1 < kLinePositions ? chunks_ : axis_.kernel / 4),
           .depth = panels_.depth(),
           .panel = weights,
           .columns = width,
           .y = products + i * out_stride(),
           .y_stride = width,
           .next = ahead.empty() ? Ahead(weights, size) : SliceOf(ahead, i, kLinePositions)});
    }
  }

  WindowAxis axis_;
  Panels panels_;
  int64_t chunks_;
  int64_t tiles_;
  int64_t in_width_;
  Schedule schedule_;
  std::vector<int64_t> taps_;
  LineLoops loops_ = SimdLine();
};

Prepared PrepareWinogradLine(const Conv& op, const EpilogueSpec& spec, PrepareContext& p,
                             const PrologueSpec& prologue) {
  const Dims& x = p.input(kData).dims;
  const Dims& w = p.input(kWeights).dims;
  const Dims& y = p.output(0).dims;
  const std::optional<Image> image = ImageOf(WindowOf(op, x, w), w[1]);
  if (op.groups != 1 || !image || !IsLine(*image) || image->h.stride != 1 || image->h.kernel < 3)
    return Decline(
        "it is not a dense window along one axis, with 3 taps or more and a stride of 1");
  const WindowAxis& axis = image->h;
  if (const std::string why = WinogradRefusal(p, NumElements(y), axis.kernel * w[1]); !why.empty())
    return Decline(why);
  if (MayRoundToBf16(p, w[1])) return Decline(kBf16IsFaster);
  if (axis.pad_begin + axis.pad_end > 2 * axis.input) return Decline(kTooMuchPadding);
  const Panels panels(w[1], w[0]);
  const Winograd1d line(axis, panels, p.threads());
  if (ProductCost(panels, 1.0 * x[0] * axis.output * axis.kernel, axis.kernel) <=
      x[0] * line.cost())
    return Decline(kNoGain);
  // Transformed weights take twice the memory, and their source must stay too. On a short line they
  // save little time for that, and as the length varies the plain form will be wanted as well.
  if (p.problem().dims_vary() && NumElements(w) >= 1 << 18 && x[0] * axis.output < 4096)
    return Decline("the weights are large, and the line is short and varies");

  Prepared prepared(p);
  const EpilogueRunner runner(spec, p, prepared);
  const PrologueRunner prologue_runner(prologue, Layout::ChannelsLast(x), p, prepared);
  prepared.Want(kData, Layout::ChannelsLast(x))
      .Pack(kWeights, "F4 along a line", line.packed_bytes(),
            std::bind_front(&Winograd1d::Pack, line))
      .Scratch(line.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([=, lines = x[0]](ExecutionContext& c) {
        for (int64_t i = 0; i < lines; ++i) line.Run(i, prologue_runner, runner, c);
      });
  // A tile reaches three outputs beyond a window, and the last chunk may add three zero taps.
  constexpr int64_t kReach = 6;
  const DynamicRangeTest range_test(
      *image, x[0], /*groups=*/1, kReach, prologue.parts,
      prologue.pre_ops.empty() ? std::nullopt : std::optional(prologue_runner));
  return GuardWinograd(prepared, range_test, /*groups=*/1, /*transposed=*/false, p);
}

}  // namespace

void RegisterWinogradLine(Registry& registry) {
  AddTunedConv(registry, "winograd_1d", PrepareWinogradLine);
}

}  // namespace oarlock::internal::kernels::tuned
