// Depthwise convolution, alone or together with the 1 x 1 convolution that feeds it.

#include <algorithm>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// The result of one call, in floats: its post-ops find that in the first cache.
constexpr int64_t kFloatsPerCall = 4096;
// From this many channels on, widening them in bf16 gains more than the block does.
constexpr int64_t kBlockBf16Channels = 64;

// A single spatial axis is the width here, since the loop runs along that.
std::optional<Image> ImageFor(const Conv& op, const Dims& x, const Dims& weights) {
  const auto [depth, h, w] = To3d(WindowOf(op, x, weights));
  if (x.size() > 4 || SimdDepthwise(w) == nullptr) return std::nullopt;
  return Image{h, w, x[1]};
}
constexpr std::string_view kNoLoop = "it needs AVX2, and at most two spatial axes";

void WantPacked(int input, const Image& image, Prepared& prepared) {
  const int64_t taps = image.h.kernel * image.w.kernel;
  const Panels vectors(taps, image.channels, /*most_vectors=*/1);
  // The loop skips rows of padding, whose zeros times an infinite weight make a NaN.
  if (image.h.pad_begin + image.h.pad_end > 0) prepared.OnlyFor(input, ValueRange());
  prepared.Pack(input, "depthwise", vectors.bytes(), [=](const Tensor& weights, std::byte* packed) {
    vectors.Pack({weights.raw<float>(), taps, 1}, packed);
  });
}

Prepared PrepareAlone(const Conv& op, const EpilogueSpec& ending, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  const int64_t channels = x[1];
  if (op.groups == 1 || op.groups != channels || y[1] != channels)
    return Decline("it is not depthwise");
  const int64_t taps = NumElements(p.input(1).dims) / channels;
  if (const std::string why = ProductRefusal(p, NumElements(y), taps); !why.empty())
    return Decline(why);
  if (taps > kLongestRun) return Decline(kWouldDrift);
  const std::optional<Image> image = ImageFor(op, x, p.input(1).dims);
  if (!image) return Decline(kNoLoop);

  Prepared prepared(p);
  WantPacked(1, *image, prepared);
  const EpilogueRunner finisher(ending, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p,
                                prepared);
  return prepared.Want(0, Layout::ChannelsLast(x))
      .Implementation(SimdName())
      .Run([=, batch = x[0], loop = SimdDepthwise(image->w)](ExecutionContext& c) {
        const auto& [h, w, unused] = *image;
        const int64_t row_size = w.output * channels;
        const int64_t rows = CeilDiv(kFloatsPerCall, row_size);
        const int64_t blocks = CeilDiv(h.output, rows);
        const RegisterEpilogue tail = finisher.Bind(c);
        ParallelTasks(batch * blocks, [&](TaskQueue& queue, int) {
          for (int64_t task = 0; queue.Next(task);) {
            const int64_t start = task / blocks * h.output * row_size;
            const int64_t begin = task % blocks * rows;
            const int64_t end = std::min(h.output, begin + rows);
            loop({*image, c.input(0).raw<float>() + task / blocks * h.input * w.input * channels,
                  channels, 0, c.input(1).raw<float>(), c.output(0).mutable_raw<float>() + start,
                  channels, begin, end, tail.At(start, 0)});
            finisher.Rest(c, start + begin * row_size, (end - begin) * row_size);
          }
        });
      });
}

// A task widens a band of rows to one panel's channels, and filters them while they are in cache.
// The rows that two bands share are computed twice.
class Block {
 public:
  Block(const DepthwiseBlock& op, const Image& image, const Dims& x, int threads)
      : image_(image), batch_(x[0]), panels_(x[1], image.channels), loop_(SimdDepthwise(image.w)) {
    for (const PostOp& post : op.between) {
      const std::optional<RegisterEpilogue> tail =
          &post == op.between.data() ? RegisterEpilogueOf(post.op) : std::nullopt;
      tail ? void(tail_ = *tail) : activations_.push_back(*UnaryOf(post.op));
    }
    const WindowAxis& h = image.h;
    const int64_t row_floats = image.w.input * panels_.widest();
    const int64_t span = (h.kernel - 1) * h.dilation + 1;
    const int64_t room = CacheBytes() / 3 / (row_floats * sizeof(float));
    bands_ = CeilDiv(h.input, std::max(room, 4 * span));
    if (bands_ > 1 || (batch_ * panels_.count() % threads != 0 && h.input >= 4 * span))
      bands_ = CeilDiv(bands_, threads) * threads;
    bands_ = std::min(bands_, h.output);
    worker_floats_ =
        std::min(h.input, (CeilDiv(h.output, bands_) - 1) * h.stride + span) * row_floats;
  }

  const Panels& panels() const { return panels_; }
  int64_t worker_floats() const { return worker_floats_; }

  void Run(const EpilogueRunner& finisher, ExecutionContext& c) const {
    const RegisterEpilogue tail = finisher.Bind(c);
    ParallelTasks(batch_ * bands_ * panels_.count(), [&](TaskQueue& queue, int worker) {
      float* band = c.scratch<float>() + worker * worker_floats_;
      const auto& [h, w, channels] = image_;
      for (int64_t task = 0; queue.Next(task);) {
        const int64_t panel = task % panels_.count();
        const int64_t index = task / panels_.count();
        const int64_t begin = index % bands_ * h.output / bands_;
        const int64_t end = (index % bands_ + 1) * h.output / bands_;
        const int64_t first = std::clamp<int64_t>(h.Source(begin, 0), 0, h.input);
        const int64_t last = std::clamp(h.Source(end - 1, h.kernel - 1) + 1, first, h.input);
        Widen(c, panel, (index / bands_ * h.input + first) * w.input, (last - first) * w.input,
              band);

        const int64_t column = panels_.Begin(panel);
        const int64_t start = index / bands_ * h.output * w.output * channels + column;
        const int64_t rows = CeilDiv(kFloatsPerCall, w.output * panels_.Width(panel));
        for (int64_t row = begin; row < end; row += rows) {
          const int64_t stop = std::min(end, row + rows);
          loop_({{h, w, panels_.Columns(panel)},
                 band,
                 panels_.Width(panel),
                 first,
                 c.input(DepthwiseBlock::kDepthwiseWeights).raw<float>() +
                     column * h.kernel * w.kernel,
                 c.output(0).mutable_raw<float>() + start,
                 channels,
                 row,
                 stop,
                 tail.At(start, column)});
          finisher.Rest(c, start + row * w.output * channels, panels_.Columns(panel),
                        (stop - row) * w.output, channels);
        }
      }
    });
  }

 private:
  void Widen(ExecutionContext& c, int64_t panel, int64_t first, int64_t pixels, float* band) const {
    RegisterEpilogue tail = tail_;
    tail.bias = c.input(DepthwiseBlock::kPointwiseBias).raw<float>() + panels_.Begin(panel);
    const int64_t width = panels_.Width(panel);
    const float* weights = c.input(1).raw<float>() + panels_.Offset(panel);
    const int64_t slice = 16 * panels_.simd().tile_rows;
    for (int64_t pixel = 0, count = 0; pixel < pixels; pixel += count) {
      count = pixels - pixel < 2 * slice ? pixels - pixel : slice;
      panels_.simd().multiply(
          {.a = Rows{c.input(0).raw<float>(), panels_.depth()}.From(first + pixel),
           .rows = count,
           .taps = kOneTap,
           .depth = panels_.depth(),
           .panel = weights,
           .columns = panels_.Columns(panel),
           .y = band + pixel * width,
           .y_stride = width,
           .next = After(weights, pixel == 0 ? panels_.depth() * width : 0),
           .tail = tail});
      for (const Unary& function : activations_)
        activate_(function, band + pixel * width, panels_.Columns(panel), count, width);
    }
  }

  Image image_;
  int64_t batch_;
  Panels panels_;
  DepthwiseLoop loop_;
  RegisterEpilogue tail_;
  std::vector<Unary> activations_;
  UnaryRowsLoop activate_ = SimdUnaryRows();
  int64_t bands_;
  int64_t worker_floats_;
};

Prepared PrepareBlock(const DepthwiseBlock& op, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  if (const std::string why = ProductRefusal(p, NumElements(x), y[1]); !why.empty())
    return Decline(why);
  Dims widened = x;
  widened[1] = y[1];
  const std::optional<Image> image =
      ImageFor(op.depthwise, widened, p.input(DepthwiseBlock::kDepthwiseWeights).dims);
  if (!image) return Decline(kNoLoop);
  if (x[1] >= kBlockBf16Channels && MayRoundToBf16(p, x[1])) return Decline(kBf16IsFaster);

  const Block block(op, *image, x, p.threads());
  Prepared prepared(p);
  WantConvPanels(block.panels(), /*taps=*/1, prepared);
  WantPacked(DepthwiseBlock::kDepthwiseWeights, *image, prepared);
  const EpilogueRunner finisher(
      {DepthwiseBlock::kDepthwiseBias, BindPostOps(op.after, p.num_inputs())},
      Layout::ChannelsLast(y), 1, /*overwrite=*/true, p, prepared);
  return prepared.Want(0, Layout::ChannelsLast(x))
      .Scratch(block.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) { block.Run(finisher, c); });
}

}  // namespace

void RegisterDepthwise(Registry& registry) {
  AddTuned<Conv>(registry, "depthwise", PrepareAlone);
  registry.AddKernel<DepthwiseBlock>(kTunedBackend, "depthwise", {DType::kF32}, PrepareBlock);
}

}  // namespace oarlock::internal::kernels::tuned
