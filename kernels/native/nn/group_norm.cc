// The kernel for group normalisation, in row-major and channels-last layouts. It makes three
// passes: for a rough mean, for the sums of what that leaves and of its squares, and for the
// result. The second corrects the first's rounding, which far from zero is large compared with the
// deviation.

#include "oarlock/framework/ops/nn/group_norm.h"

#include <cmath>

#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

struct GroupStatistics {
  double error;  // The true mean is the rough one plus this.
  double gain;
};

GroupStatistics StatisticsOf(double sum, double squares, double count, double epsilon) {
  const double error = sum / count;
  const double variance = squares / count - error * error;
  return {error, 1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon)};
}

// Each group is one contiguous run of planes.
template <class T>
void NormalizePlanes(const GroupNorm& op, ExecutionContext& c) {
  const Dims& dims = c.input(0).dims();
  const int64_t channels = dims[1] / op.groups;
  const int64_t plane = c.input(0).size() / dims[0] / dims[1];
  const int64_t length = channels * plane;
  ParallelFor(dims[0] * op.groups, GrainFor(4 * length), [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const auto x = Read(c.input(0).raw<T>() + group * length, length);
      const auto count = static_cast<double>(length);
      const auto rough = static_cast<T>(Total(x) / count);
      const auto [error, gain] =
          StatisticsOf(Total(x - rough), Total((x - rough).square()), count, op.epsilon);
      for (int64_t i = 0; i < channels; ++i) {
        const int64_t channel = group % op.groups * channels + i;
        Write(c.output(0).mutable_raw<T>() + group * length + i * plane, plane) =
            (x.segment(i * plane, plane) - rough - static_cast<T>(error)) *
                static_cast<T>(gain * c.input(1).raw<T>()[channel]) +
            c.input(2).raw<T>()[channel];
      }
    }
  });
}

// Normalises one channels-last image at a time, with the pixels divided among the threads.
template <class T>
class PixelNormalizer {
 public:
  // The scratch holds two sums in f64 for each thread and channel, the same in T, and three
  // vectors.
  static int64_t ScratchBytes(int threads, int64_t channels) {
    return 2 * Totals::Bytes(threads, 2 * channels) + 3 * channels * sizeof(T);
  }

  PixelNormalizer(const GroupNorm& op, int threads, ExecutionContext& c)
      : op_(op),
        c_(c),
        threads_(threads),
        channels_(c.input(0).dims()[1]),
        pixels_(c.input(0).size() / c.input(0).dims()[0] / channels_),
        rough_(reinterpret_cast<T*>(c.scratch() + 2 * Totals::Bytes(threads, 2 * channels_))) {}

  void Normalize(int64_t image) {
    const T* x = c_.input(0).raw<T>() + image * pixels_ * channels_;
    T* y = c_.output(0).mutable_raw<T>() + image * pixels_ * channels_;
    auto rough = Write(rough_, channels_);
    auto errors = Write(rough_ + channels_, channels_);
    auto gains = Write(rough_ + 2 * channels_, channels_);
    const int64_t width = channels_ / op_.groups;
    const auto count = static_cast<double>(width * pixels_);

    rough.setZero();
    const auto plain = Sums</*with_squares=*/false>(x);
    for (int64_t first = 0; first < channels_; first += width)
      rough.segment(first, width) = static_cast<T>(plain.segment(first, width).sum() / count);
    const auto sums = Sums</*with_squares=*/true>(x);
    for (int64_t first = 0; first < channels_; first += width) {
      const auto [error, gain] =
          StatisticsOf(sums.segment(first, width).sum(),
                       sums.segment(channels_ + first, width).sum(), count, op_.epsilon);
      errors.segment(first, width) = static_cast<T>(error);
      gains.segment(first, width) = static_cast<T>(gain);
    }
    gains *= Read<T>(c_.input(1));
    const auto bias = Read<T>(c_.input(2));
    ParallelFor(pixels_, GrainFor(channels_), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * channels_; at < end * channels_; at += channels_)
        Write(y + at, channels_) = (Read(x + at, channels_) - rough - errors) * gains + bias;
    });
  }

 private:
  // Returns each channel's sum of x minus the rough mean, followed by its sum of the squares.
  template <bool with_squares>
  Eigen::Map<Eigen::ArrayXd> Sums(const T* x) const {
    constexpr int64_t kStretch = 64;  // So many pixels are summed in T, which is fast.
    const Totals totals(c_.scratch<double>(), threads_, 2 * channels_);
    const auto rough = Read(rough_, channels_);
    ParallelFor(pixels_, GrainFor(channels_), [&](int64_t begin, int64_t end, int worker) {
      auto part = Write(
          reinterpret_cast<T*>(c_.scratch() + Totals::Bytes(threads_ + worker, 2 * channels_)),
          2 * channels_);
      for (; begin < end; begin += kStretch) {
        part.setZero();
        for (int64_t pixel = begin; pixel < std::min(end, begin + kStretch); ++pixel) {
          const auto rest = Read(x + pixel * channels_, channels_) - rough;
          part.head(channels_) += rest;
          if (with_squares) part.tail(channels_) += rest.square();
        }
        totals.Of(worker) += part.template cast<double>();
      }
    });
    return totals.Sum();
  }

  const GroupNorm& op_;
  ExecutionContext& c_;
  int threads_;
  int64_t channels_;
  int64_t pixels_;
  T* rough_;
};

Prepared PrepareGroupNorm(const GroupNorm& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  Prepared prepared(p);
  prepared.MayAlias(0, 0);
  if (IsRowMajor({x.dims, PlainLike(x)})) {
    return prepared.Run([op](ExecutionContext& c) {
      FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { NormalizePlanes<T>(op, c); });
    });
  }
  const Layout layout = Layout::ChannelsLast(x.dims);
  return prepared.Want(0, layout)
      .Give(0, layout)
      .Scratch(PixelNormalizer<double>::ScratchBytes(p.threads(), x.dims[1]))
      .Run([op, threads = p.threads()](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
          PixelNormalizer<T> normalizer(op, threads, c);
          for (int64_t image = 0; image < c.input(0).dims()[0]; ++image)
            normalizer.Normalize(image);
        });
      });
}

}  // namespace

void RegisterGroupNorm(Registry& registry) {
  AddKernel<GroupNorm>(registry, "group_norm", FloatTypes::DTypes(), PrepareGroupNorm);
}

}  // namespace oarlock::internal::kernels::native
