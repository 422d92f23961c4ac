// Implements group normalisation. Both of its forms sum differences from a nearby value, since far
// from zero the rounding of a plain mean is large compared with the deviation.

#include "oarlock/kernels/common/group_norm.h"

#include <algorithm>
#include <cmath>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels {
namespace {

struct NormTraits {
  GroupNorm op;
  std::optional<Unary> activation;
  int threads;
  UnaryLoop activate;
  ColumnMomentsLoop moments;
  ColumnAffineLoop affine;

  double GainFor(double variance) const {
    return 1 / std::sqrt((variance < 0 ? 0 : variance) + op.epsilon);
  }

  void Activate(void* y, int64_t count) const {
    if (activation) activate(*activation, y, y, count);
  }
};

// Each group is one contiguous run of planes. There are three passes: for a rough mean, for the
// sums of what that leaves and of its squares, and for the result.
template <class T>
void NormalizePlanes(const NormTraits& norm, ExecutionContext& c) {
  const Dims& dims = c.input(0).dims();
  const int64_t groups = norm.op.groups;
  const int64_t channels = dims[1] / groups;
  const int64_t plane = c.input(0).size() / dims[0] / dims[1];
  const int64_t length = channels * plane;
  ParallelFor(dims[0] * groups, GrainFor(4 * length), [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      const auto x = Read(c.input(0).raw<T>() + group * length, length);
      T* y = c.output(0).mutable_raw<T>() + group * length;
      const auto count = static_cast<double>(length);
      const auto rough = static_cast<T>(Total(x) / count);
      const double error = Total(x - rough) / count;
      const double gain = norm.GainFor(Total((x - rough).square()) / count - error * error);
      for (int64_t i = 0; i < channels; ++i) {
        const int64_t channel = group % groups * channels + i;
        Write(y + i * plane, plane) =
            (x.segment(i * plane, plane) - rough - static_cast<T>(error)) *
                static_cast<T>(gain * c.input(1).raw<T>()[channel]) +
            c.input(2).raw<T>()[channel];
      }
      norm.Activate(y, length);
    }
  });
}

// Normalises one channels-last image at a time in two passes, with the pixels divided among the
// threads.
template <class T>
class PixelNormalizer {
 public:
  // The scratch holds two sums in f64 for each thread and channel, the same in T, and three
  // vectors.
  static int64_t ScratchBytes(int threads, int64_t channels) {
    return 2 * Totals::Bytes(threads, 2 * channels) + 3 * channels * sizeof(T);
  }

  PixelNormalizer(const NormTraits& norm, ExecutionContext& c)
      : norm_(norm),
        c_(c),
        channels_(c.input(0).dims()[1]),
        pixels_(c.input(0).size() / c.input(0).dims()[0] / channels_),
        vectors_(
            reinterpret_cast<T*>(c.scratch() + 2 * Totals::Bytes(norm.threads, 2 * channels_))) {}

  void Normalize(int64_t image) {
    const T* x = c_.input(0).raw<T>() + image * pixels_ * channels_;
    T* y = c_.output(0).mutable_raw<T>() + image * pixels_ * channels_;
    const double* sums = Sums(x);
    const int64_t width = channels_ / norm_.op.groups;
    for (int64_t first = 0; first < channels_; first += width) SetVectors(x, sums, first, width);
    const int64_t stretch = CeilDiv(kElementsInCache, channels_);
    ParallelFor(pixels_, GrainFor(channels_), [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += stretch) {
        const int64_t rows = std::min(stretch, end - begin);
        norm_.affine(x + begin * channels_, rows, channels_, vectors_, y + begin * channels_);
        norm_.Activate(y + begin * channels_, rows * channels_);
      }
    });
  }

 private:
  static constexpr int64_t kElementsInCache = 2048;

  // Returns each channel's sum of its differences from the first pixel, and then the sums of their
  // squares.
  const double* Sums(const T* x) const {
    // So many pixels are summed in T, which is fast. They are measured from the first of them, so
    // that an outlier spoils little.
    constexpr int64_t kStretch = 32;
    const Totals totals(c_.scratch<double>(), norm_.threads, 2 * channels_);
    ParallelFor(pixels_, GrainFor(channels_), [&](int64_t begin, int64_t end, int worker) {
      T* part =
          reinterpret_cast<T*>(c_.scratch() + Totals::Bytes(norm_.threads + worker, 2 * channels_));
      double* total = totals.Of(worker).data();
      for (; begin < end; begin += kStretch) {
        const int64_t rows = std::min(kStretch, end - begin);
        const T* from = x + begin * channels_;
        norm_.moments(from, rows, channels_, part);
#pragma omp simd
        for (int64_t i = 0; i < channels_; ++i) {
          const double shift = static_cast<double>(from[i]) - x[i];
          const double sum = part[i] + static_cast<double>(rows) * shift;
          total[i] += sum;
          total[channels_ + i] += part[channels_ + i] + shift * (part[i] + sum);
        }
      }
    });
    return totals.Sum().data();
  }

  // Sets the centre, the gain and the bias for the group of channels that starts at `first`. Its
  // means are measured from x[first].
  void SetVectors(const T* x, const double* sums, int64_t first, int64_t width) {
    const auto pixels = static_cast<double>(pixels_);
    const auto mean_of = [&](int64_t i) {
      return static_cast<double>(x[i]) - x[first] + sums[i] / pixels;
    };
    double mean = 0;
    for (int64_t i = first; i < first + width; ++i) mean += mean_of(i);
    mean /= static_cast<double>(width);
    double variance = 0;
    for (int64_t i = first; i < first + width; ++i) {
      const double between = mean_of(i) - mean;
      variance += (sums[channels_ + i] - sums[i] * sums[i] / pixels) / pixels + between * between;
    }
    const double gain = norm_.GainFor(variance / static_cast<double>(width));
    const auto centre = static_cast<T>(x[first] + mean);
    const double error = static_cast<double>(x[first]) - centre + mean;
    for (int64_t i = first; i < first + width; ++i) {
      const double factor = gain * c_.input(1).raw<T>()[i];
      vectors_[i] = centre;
      vectors_[channels_ + i] = static_cast<T>(factor);
      vectors_[2 * channels_ + i] =
          static_cast<T>(c_.input(2).raw<T>()[i] - (std::isfinite(factor) ? error * factor : 0));
    }
  }

  const NormTraits& norm_;
  ExecutionContext& c_;
  int64_t channels_;
  int64_t pixels_;
  T* vectors_;
};

}  // namespace

Prepared PrepareGroupNorm(const GroupNorm& op, const std::optional<Unary>& activation,
                          PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const NormTraits norm{op,
                        activation,
                        p.threads(),
                        SimdUnary(x.dtype),
                        SimdColumnMoments(x.dtype),
                        SimdColumnAffine(x.dtype)};
  Prepared prepared(p);
  prepared.MayAlias(0, 0);
  if (IsRowMajor({x.dims, PlainLike(x)})) {
    return prepared.Run([norm](ExecutionContext& c) {
      FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { NormalizePlanes<T>(norm, c); });
    });
  }
  const Layout layout = Layout::ChannelsLast(x.dims);
  return prepared.Want(0, layout)
      .Give(0, layout)
      .Scratch(PixelNormalizer<double>::ScratchBytes(p.threads(), x.dims[1]))
      .Run([norm](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
          PixelNormalizer<T> normalizer(norm, c);
          for (int64_t image = 0; image < c.input(0).dims()[0]; ++image)
            normalizer.Normalize(image);
        });
      });
}

}  // namespace oarlock::internal::kernels
