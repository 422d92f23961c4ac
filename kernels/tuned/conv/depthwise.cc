// The depthwise kernel convolves each channel of a channels-last image with its own filter. It
// vectorises across the channels. simd_depthwise.cc has the inner loops.
//
//   parallel for each image, and each block of output rows (about 4096 floats):
//     run the depthwise microkernel on the rows, with the register epilogue
//     apply the remaining post-ops to the rows
//
// If each channel has several filters, the input is first copied with its channels repeated.
//
// The block kernel also computes the 1 x 1 convolution that feeds the depthwise one, so that the
// expanded tensor between them never leaves the cache. The input rows that two bands share are
// computed twice.
//
//   parallel for each image, each band of output rows, and each panel of expanded channels:
//     band = activations(x[the rows that the band reads] x panel + bias)
//     for each block of the band's output rows:
//       run the depthwise microkernel on `band`, and apply the remaining post-ops
//
// The depthwise weights are packed as panels that are one vector of L lanes wide, with zeros after
// the last channel. The 1 x 1 weights are ordinary panels (gemm/panels.h).
//
//    channels 0 .. L-1              channels L .. 2L-1
//   +-------+-------+-----+-------+ +-------+-------+-----+-------+
//   | tap 0 | tap 1 | ... | tap n | | tap 0 | tap 1 | ... | tap n | ...
//   +-------+-------+-----+-------+ +-------+-------+-----+-------+
//    L floats

#include <algorithm>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// One call of the microkernel writes about this many floats, so that the remaining post-ops find
// them in the L1 cache.
constexpr int64_t kFloatsPerCall = 4096;
// With this many input channels or more, a separate 1 x 1 convolution in bf16 beats the fused
// block.
constexpr int64_t kBlockBf16Channels = 64;

// Returns the image, or nothing if there is no microkernel for it. Unlike in ImageOf, a single
// spatial axis becomes the width, because the microkernel runs along the width.
std::optional<Image> ImageFor(const Conv& op, const Dims& x, const Dims& weights) {
  const auto [depth, h, w] = To3d(WindowOf(op, x, weights));
  if (x.size() > 4 || SimdDepthwise(w) == nullptr) return std::nullopt;
  return Image{h, w, weights[0]};
}
constexpr std::string_view kNoLoop = "it needs AVX2, and at most two spatial axes";

// Asks for the depthwise weights, which are input number `input`, in the format shown above.
void WantPacked(int input, const Image& image, Prepared& prepared) {
  const int64_t taps = image.h.kernel * image.w.kernel;
  const Panels vectors(taps, image.channels, /*max_vectors=*/1);
  // The microkernel skips rows of padding. An infinite weight times those zeros must give a NaN, so
  // only finite weights are accepted.
  if (image.h.pad_begin + image.h.pad_end > 0) prepared.OnlyFor(input, ValueRange());
  prepared.Pack(input, "depthwise", vectors.bytes(), [=](const Tensor& weights, std::byte* packed) {
    vectors.Pack({weights.raw<float>(), taps, 1}, packed);
  });
}

// Writes each element of x so many times to `to`, and returns that.
const float* Repeated(const Tensor& x, int64_t times, float* to) {
  ParallelFor(x.size(), GrainFor(times), [&, from = x.raw<float>()](int64_t begin, int64_t end) {
    const auto repeat = [&](auto count) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t k = 0; k < count; ++k) to[i * count + k] = from[i];
      }
    };
    times == 2 ? repeat(std::integral_constant<int64_t, 2>()) : repeat(times);
  });
  return to;
}

// Returns the distance between the pixels of x, if its channels are innermost and its pixels evenly
// spaced. A slice of the channels of an image lies so.
std::optional<int64_t> PixelStride(const TensorDesc& x) {
  if (x.layout.blocked()) return std::nullopt;
  Dims whole = x.dims;
  whole[1] = x.layout.strides().back();
  if (whole[1] < x.dims[1] || !Equivalent(x, Layout::ChannelsLast(whole))) return std::nullopt;
  return whole[1];
}

Prepared PrepareDepthwise(const Conv& op, const EpilogueSpec& spec, PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  if (op.groups == 1 || op.groups != x[1]) return Decline("it is not depthwise");
  const int64_t channels = y[1];
  const int64_t multiplier = channels / x[1];
  if (multiplier >= SimdGemm().lanes) return Decline("the filters of one channel fill a vector");
  const int64_t taps = NumElements(p.input(kWeights).dims) / channels;
  if (const std::string why = ProductRefusal(p, NumElements(y), taps); !why.empty())
    return Decline(why);
  if (taps > kMaxSumLength) return Decline(kWouldDrift);
  const std::optional<Image> image = ImageFor(op, x, p.input(kWeights).dims);
  if (!image) return Decline(kNoLoop);

  Prepared prepared(p);
  WantPacked(kWeights, *image, prepared);
  const EpilogueRunner runner(spec, p, prepared);
  const std::optional<int64_t> in_place =
      multiplier == 1 ? PixelStride(p.input(kData)) : std::nullopt;
  const int64_t stride = in_place.value_or(channels);
  return prepared.Want(kData, in_place ? p.input(kData).layout : Layout::ChannelsLast(x))
      .Scratch(multiplier > 1 ? NumElements(x) * multiplier * sizeof(float) : 0)
      .Implementation(SimdName())
      .Run([=, batch = x[0], loop = SimdDepthwise(image->w)](ExecutionContext& c) {
        const float* data = multiplier > 1
                                ? Repeated(c.input(kData), multiplier, c.scratch<float>())
                                : c.input(kData).raw<float>();
        const auto& [h, w, unused] = *image;
        const int64_t row_size = w.output * channels;
        const int64_t rows = CeilDiv(kFloatsPerCall, row_size);
        const int64_t blocks = CeilDiv(h.output, rows);
        const RegisterEpilogue epilogue = runner.Bind(c);
        ParallelTasks(batch * blocks, [&](TaskQueue& queue, int) {
          for (int64_t task = 0; queue.Next(task);) {
            const int64_t start = task / blocks * h.output * row_size;
            const int64_t begin = task % blocks * rows;
            const int64_t end = std::min(h.output, begin + rows);
            loop({*image, data + task / blocks * h.input * w.input * stride, stride, 0,
                  c.input(kWeights).raw<float>(), c.output(0).mutable_raw<float>() + start,
                  channels, begin, end, epilogue.At(start, 0)});
            runner.ApplyRest(c, start + begin * row_size, (end - begin) * row_size);
          }
        });
      });
}

// Runs a DepthwiseBlock, with the second loop nest at the top of this file.
class FusedBlock {
 public:
  FusedBlock(const DepthwiseBlock& op, const Image& image, const Dims& x, int threads)
      : image_(image), batch_(x[0]), panels_(x[1], image.channels), loop_(SimdDepthwise(image.w)) {
    // The first activation is applied in registers if it can be. The others follow on the band.
    for (const PostOp& post : op.between) {
      const std::optional<RegisterEpilogue> epilogue =
          &post == op.between.data() ? RegisterEpilogueOf(post.op) : std::nullopt;
      epilogue ? void(epilogue_ = *epilogue) : activations_.push_back(*UnaryOf(post.op));
    }
    const WindowAxis& h = image.h;
    const int64_t row_floats = image.w.input * panels_.widest();
    const int64_t span = (h.kernel - 1) * h.dilation + 1;
    // A band should fill a third of the L2 cache. It is at least four windows tall, so that few
    // rows are computed twice, and the number of bands is rounded up to keep all threads busy.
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

  void Run(const EpilogueRunner& runner, ExecutionContext& c) const {
    const RegisterEpilogue epilogue = runner.Bind(c);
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
        Pointwise(c, panel, (index / bands_ * h.input + first) * w.input, (last - first) * w.input,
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
                 epilogue.At(start, column)});
          runner.ApplyRest(c, start + row * w.output * channels, panels_.Columns(panel),
                           (stop - row) * w.output, channels);
        }
      }
    });
  }

 private:
  // Computes one panel of the 1 x 1 convolution for the pixels [first, first + pixels) into `band`.
  // It goes in slices, so that the activations find their input in the L1 cache.
  void Pointwise(ExecutionContext& c, int64_t panel, int64_t first, int64_t pixels,
                 float* band) const {
    RegisterEpilogue epilogue = epilogue_;
    epilogue.bias = c.input(DepthwiseBlock::kPointwiseBias).raw<float>() + panels_.Begin(panel);
    const int64_t width = panels_.Width(panel);
    const float* weights =
        c.input(DepthwiseBlock::kPointwiseWeights).raw<float>() + panels_.Offset(panel);
    const int64_t slice = 16 * panels_.simd().tile_rows;
    for (int64_t pixel = 0, count = 0; pixel < pixels; pixel += count) {
      count = pixels - pixel < 2 * slice ? pixels - pixel : slice;
      panels_.simd().multiply(
          {.a = Rows{c.input(kData).raw<float>(), panels_.depth()}.From(first + pixel),
           .rows = count,
           .taps = kOneTap,
           .depth = panels_.depth(),
           .panel = weights,
           .columns = panels_.Columns(panel),
           .y = band + pixel * width,
           .y_stride = width,
           .next = Ahead(weights, pixel == 0 ? panels_.depth() * width : 0),
           .epilogue = epilogue});
      for (const Unary& function : activations_)
        activate_(function, band + pixel * width, panels_.Columns(panel), count, width);
    }
  }

  Image image_;
  int64_t batch_;
  Panels panels_;
  DepthwiseLoop loop_;
  RegisterEpilogue epilogue_;
  std::vector<Unary> activations_;
  UnaryRowsLoop activate_ = SimdUnaryRows();
  int64_t bands_;
  int64_t worker_floats_;
};

Prepared PrepareBlock(const DepthwiseBlock& op, PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  if (const std::string why = ProductRefusal(p, NumElements(x), y[1]); !why.empty())
    return Decline(why);
  Dims widened = x;
  widened[1] = y[1];
  const std::optional<Image> image =
      ImageFor(op.depthwise, widened, p.input(DepthwiseBlock::kDepthwiseWeights).dims);
  if (!image) return Decline(kNoLoop);
  if (x[1] >= kBlockBf16Channels && MayRoundToBf16(p, x[1])) return Decline(kBf16IsFaster);

  const FusedBlock block(op, *image, x, p.threads());
  Prepared prepared(p);
  WantConvPanels(block.panels(), /*taps=*/1, prepared);
  WantPacked(DepthwiseBlock::kDepthwiseWeights, *image, prepared);
  const EpilogueSpec spec{DepthwiseBlock::kDepthwiseBias, BindPostOps(op.after, p.num_inputs())};
  const EpilogueRunner runner(spec, p, prepared);
  return prepared.Want(kData, Layout::ChannelsLast(x))
      .Scratch(block.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) { block.Run(runner, c); });
}

}  // namespace

void RegisterDepthwise(Registry& registry) {
  AddTuned<Conv>(registry, "depthwise", PrepareDepthwise);
  registry.AddKernel<DepthwiseBlock>(kTunedBackend, "depthwise", {DType::kF32}, PrepareBlock);
}

}  // namespace oarlock::internal::kernels::tuned
