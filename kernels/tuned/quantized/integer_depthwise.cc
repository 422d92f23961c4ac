// The depthwise kernel of Integer<Conv>. A sum of few products of 8-bit values is exact in f32, and
// a depthwise one runs no faster in integers. So this kernel widens a band of the input in cache,
// and uses the f32 microkernel (conv/simd_depthwise.cc).
//
//   parallel for each image, band of output rows and slab of channels:
//     band = x[the rows that the band reads, slab] - x_zero
//     for each of the band's output rows:
//       sums = the depthwise microkernel on `band`
//       apply the epilogue                                 (Finisher)

#include <algorithm>

#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/quantized/finisher.h"
#include "oarlock/kernels/tuned/quantized/integer.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// So many products of up to 255 * 255 stay below 2^24.
constexpr int64_t kMaxExactTaps = 256;

class Int8Depthwise {
 public:
  Int8Depthwise(const Image& image, int64_t batch, Finisher finisher, bool is_symmetric,
                int threads)
      : image_(image),
        batch_(batch),
        finisher_(std::move(finisher)),
        is_symmetric_(is_symmetric),
        loop_(SimdDepthwise(image.w)) {
    const WindowAxis& h = image.h;
    const int64_t span = (h.kernel - 1) * h.dilation + 1;
    // A band should fill a third of the L2 cache, and be a few windows tall, so that few rows are
    // widened twice.
    const auto room = [&] { return CacheBytes() / 3 / (image.w.input * slab_ * kFloatBytes); };
    if (room() < 4 * span || image.channels < 4 * slab_) slab_ /= 2;
    slabs_ = CeilDiv(image.channels, slab_);
    bands_ = CeilDiv(h.input, std::max(room(), 2 * span));
    if (bands_ > 1 || (batch * slabs_ % threads != 0 && h.input >= 4 * span))
      bands_ = CeilDiv(bands_, threads) * threads;
    bands_ = std::min(bands_, h.output);
    band_floats_ = std::min(h.input, (CeilDiv(h.output, bands_) - 1) * h.stride + span) *
                   image.w.input * slab_;
    rows_at_once_ = std::clamp<int64_t>(kSumFloats / (image.w.output * slab_), 1, h.output);
  }

  // A worker has its band, a slab's weights, and the sums.
  int64_t worker_floats() const {
    return band_floats_ + (taps() + rows_at_once_ * image_.w.output) * slab_;
  }

  void Run(ExecutionContext& c) const {
    const Finisher::Pointers inputs = Finisher::PointersOf(c);
    ParallelTasks(batch_ * bands_ * slabs_, [&](TaskQueue& queue, int worker) {
      for (int64_t task = 0; queue.Next(task);)
        RunTask(c, inputs, task, c.scratch<float>() + worker * worker_floats());
    });
  }

 private:
  static constexpr int64_t kFloatBytes = sizeof(float);
  // So many sums stay in the L1 cache until they are finished.
  static constexpr int64_t kSumFloats = 2048;

  int64_t taps() const { return image_.h.kernel * image_.w.kernel; }

  // Returns the weights of `count` channels minus their zero points, which may need `spare`.
  const float* CentredWeights(const ExecutionContext& c, int64_t channel, int64_t count,
                              float* spare) const {
    const float* weights = c.input(kWeights).raw<float>() + channel * taps();
    if (is_symmetric_) return weights;
    for (int64_t i = 0; i < CeilDiv(count, lanes_) * lanes_; ++i) {
      const auto zero =
          static_cast<float>(SignedZeroOf(c.input(IntegerOperands::kWeightZeros), channel + i));
      const int64_t first = i / lanes_ * lanes_ * taps() + i % lanes_;
      for (int64_t at = first; at < first + taps() * lanes_; at += lanes_)
        spare[at] = weights[at] - zero;
    }
    return spare;
  }

  void RunTask(ExecutionContext& c, const Finisher::Pointers& inputs, int64_t task,
               float* band) const {
    const auto& [h, w, channels] = image_;
    const int64_t image = task / slabs_ / bands_;
    const int64_t channel = task % slabs_ * slab_;
    const int64_t count = std::min(slab_, channels - channel);
    const int64_t begin = task / slabs_ % bands_ * h.output / bands_;
    const int64_t end = (task / slabs_ % bands_ + 1) * h.output / bands_;
    const int64_t first = std::clamp<int64_t>(h.Source(begin, 0), 0, h.input);
    const int64_t last = std::clamp<int64_t>(h.Source(end - 1, h.kernel - 1) + 1, first, h.input);
    const Tensor& zero = c.input(IntegerOperands::kDataZero);
    if (last > first) {
      centre_(
          c.input(kData).raw<uint8_t>() + (image * h.input + first) * w.input * channels + channel,
          channels, (last - first) * w.input, count, FlipToUnsigned(zero.dtype()),
          UnsignedZeroOf(zero), band, slab_);
    }
    const float* weights = CentredWeights(c, channel, count, band + band_floats_);
    float* sums = band + band_floats_ + taps() * slab_;
    for (int64_t row = begin; row < end; row += rows_at_once_) {
      const int64_t rows = std::min(rows_at_once_, end - row);
      Image shifted{h, w, count};  // Its output row 0 is `row`.
      shifted.h.pad_begin -= row * h.stride;
      loop_({shifted, band, slab_, first, weights, sums, slab_, 0, rows});
      finisher_.Finish(c, inputs,
                       {.sums = sums,
                        .stride = slab_,
                        .rows = rows * w.output,
                        .columns = count,
                        .channel = channel,
                        .offset = (image * h.output + row) * w.output * channels + channel,
                        .y_stride = channels});
    }
  }

  Image image_;
  int64_t batch_;
  Finisher finisher_;
  bool is_symmetric_;
  int64_t lanes_ = SimdGemm().lanes;
  DepthwiseLoop loop_;
  decltype(Int8Loops::centre) centre_ = SimdInt8().centre;
  int64_t slab_ = 64;
  int64_t slabs_;
  int64_t bands_;
  int64_t band_floats_;
  int64_t rows_at_once_;
};

Prepared PrepareInt8Depthwise(const Integer<Conv>& op, PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& w = p.input(kWeights).dims;
  if (const std::string_view why = Int8DepthwiseRefusal(op.base, x, w); !why.empty())
    return Decline(why);
  if (p.num_inputs() > Finisher::kMaxInputs) return Decline("it has too many post-ops");
  const int64_t taps = NumElements(w) / w[0];
  const Panels vectors(taps, w[0], /*max_vectors=*/1);
  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    std::vector<float> values(weights.size());
    const uint8_t flip = FlipToSigned(weights.dtype());
    for (int64_t i = 0; i < weights.size(); ++i)
      values[i] = static_cast<float>(SignedAt(weights.raw(), i, flip));
    vectors.Pack({values.data(), taps, 1}, packed);
  };

  Prepared prepared(p);
  const IntegerOperands operands(op.epilogue, p.num_inputs());
  Finisher finisher(
      {op.epilogue, operands.bias, operands.post_ops, Layout::ChannelsLast(p.output(0).dims), 1}, p,
      prepared);
  const Axes axes = To3d(WindowOf(op.base, x, w));
  const auto kernel = std::make_shared<const Int8Depthwise>(
      Image{axes[1], axes[2], w[0]}, x[0], std::move(finisher),
      AreAllSymmetric(p.constant(IntegerOperands::kWeightZeros)), p.threads());
  return prepared.Want(kData, Layout::ChannelsLast(x))
      .Pack(kWeights, "signed depthwise", vectors.bytes(), pack)
      .Scratch(kernel->worker_floats() * p.threads() * sizeof(float))
      .Implementation(SimdName())
      .Run([kernel](ExecutionContext& c) { kernel->Run(c); });
}

}  // namespace

std::string_view Int8DepthwiseRefusal(const Conv& op, const Dims& x, const Dims& weights) {
  if (op.groups == 1 || op.groups != x[1] || weights[0] != x[1]) return "it is not depthwise";
  if (x.Contains(0)) return "an operand is empty";
  if (NumElements(weights) / weights[0] > kMaxExactTaps)
    return "its window is too large to be exact in f32";
  if (x.size() > 4 || SimdDepthwise(To3d(WindowOf(op, x, weights))[2]) == nullptr)
    return "it needs AVX2, and at most two spatial axes";
  return "";
}

void RegisterIntegerDepthwise(Registry& registry) {
  registry.AddKernel<Integer<Conv>>(kTunedBackend, "int8_depthwise", {DType::kU8, DType::kI8},
                                    PrepareInt8Depthwise);
}

}  // namespace oarlock::internal::kernels::tuned
