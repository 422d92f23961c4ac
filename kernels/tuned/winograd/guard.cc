// Implements the checks of a Winograd kernel's weights and data that guard.h describes.

#include "oarlock/kernels/tuned/winograd/guard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include "oarlock/kernels/common/sums.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// A pixel disturbs the other outputs of its tile by about 1e-7 of its size. Up to this ratio of
// sizes, their relative error therefore stays within 1e-5.
constexpr float kMaxRatio = 64;

// The transforms neither overflow nor meet a NaN if the data and the weights are in this range.
constexpr ValueRange kTransformable = ValueRange::UpTo(1e15F);

// A group with fewer channels than this is often zero over a whole window after a relu, and costs
// as much to test as to compute. So narrow groups are tested together, as one map.
constexpr int64_t kMinMapWidth = 8;

// The data is measured about this many floats at a time, so that they stay in the L1 cache.
constexpr int64_t kPiece = 4096;

// Returns the largest value of each window along the middle axis of x, which is [outer, axis.input,
// inner]. The windows get `reach` extra taps at both ends. The stride must be 1. The result is
// [outer, axis.output, inner].
std::vector<float> WindowMaxima(const float* x, int64_t outer, const WindowAxis& axis,
                                int64_t inner, int64_t reach) {
  std::vector<float> maxima(outer * axis.output * inner);
  for (int64_t line = 0; line < outer; ++line) {
    for (int64_t tap = -reach; tap < axis.kernel + reach; ++tap) {
      const int64_t start = axis.Source(0, tap);
      const auto [first, last] = StepsWithin(start, 1, axis.output, axis.input);
      if (first == last) continue;
      const float* from = x + (line * axis.input + start + first) * inner;
      float* to = maxima.data() + (line * axis.output + first) * inner;
      const int64_t count = (last - first) * inner;
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) to[i] = from[i] > to[i] ? from[i] : to[i];
    }
  }
  return maxima;
}

bool MayLieInThePadding(const WindowAxis& axis) {
  return axis.Source(0, axis.kernel - 1) < 0 || axis.Source(axis.output - 1, 0) >= axis.input ||
         axis.dilation > axis.input;
}

// Returns the largest magnitude among each input channel's weights, relative to the largest in its
// group.
std::vector<float> ChannelGains(const Tensor& weights, int64_t groups, bool transposed) {
  const Dims& dims = weights.dims();
  // This counts the input channels of one group.
  const int64_t channels = transposed ? dims[0] : dims[1];
  const int64_t filters = transposed ? 1 : dims[0] / groups;
  const int64_t row = weights.size() / (filters * groups);
  std::vector<float> gains(groups * channels);
  std::vector<float> peaks(row);
  for (int64_t group = 0; group < groups; ++group) {
    auto largest = Write(peaks.data(), row).setZero();
    for (int64_t filter = group * filters; filter < (group + 1) * filters; ++filter)
      largest = largest.max(Read(weights.raw<float>() + filter * row, row).abs());
    auto own = Write(gains.data() + group * channels, channels);
    own = largest.reshaped(row / channels, channels).colwise().maxCoeff().transpose();
    // No gain is zero, so that infinities and huge values still show in a channel with zero
    // weights.
    own = (own / std::max(own.maxCoeff(), std::numeric_limits<float>::min())).max(0x1p-30F);
  }
  return gains;
}

// Returns whether the weights are all whole numbers, or leave at least half of the channels unread,
// both in the first filter and overall. Such filters were designed to count, to take differences or
// to select, and their users expect exact whole numbers and zeros. For trained weights, the checks
// end at the first weight and the first filter.
bool MayGiveExactSums(const Tensor& weights) {
  const std::span values(weights.raw<float>(), weights.size());
  if (std::ranges::all_of(values, [](float weight) { return std::floor(weight) == weight; }))
    return true;
  const int64_t taps = NumElements(weights.dims().Slice(2, weights.dims().size()));
  const auto half_are_unread = [&](std::span<const float> kernels) {
    int64_t unread = 0;
    for (size_t at = 0; at < kernels.size(); at += taps)
      unread +=
          std::ranges::all_of(kernels.subspan(at, taps), [](float weight) { return weight == 0; });
    return 2 * unread * taps >= std::ssize(kernels);
  };
  return half_are_unread(values.first(values.size() / weights.dims()[0])) &&
         half_are_unread(values);
}

}  // namespace

DynamicRangeTest::DynamicRangeTest(const Image& image, int64_t batch, int64_t groups, int64_t reach,
                                   std::vector<Part> parts, std::optional<PrologueRunner> prologue)
    : image_(image),
      batch_(batch),
      map_width_(image.channels / groups),
      reach_(reach),
      parts_(std::move(parts)),
      prologue_(std::move(prologue)) {
  const int64_t group = map_width_;
  while (map_width_ < image.channels &&
         (map_width_ < kMinMapWidth || image.channels % map_width_ != 0))
    map_width_ += group;
}

int64_t DynamicRangeTest::piece_pixels() const {
  return std::max<int64_t>(16, kPiece / image_.channels / 16 * 16);
}

int64_t DynamicRangeTest::ScratchBytes(int threads) const {
  return (maps() * pixels() + (prologue_ ? threads * piece_pixels() * image_.channels : 0)) *
         sizeof(float);
}

bool DynamicRangeTest::HasEmptyWindows() const {
  return MayLieInThePadding(image_.h) || MayLieInThePadding(image_.w);
}

void DynamicRangeTest::MeasurePixels(ExecutionContext& c, const float* gains, float* sizes) const {
  const PixelSizeLoop measure = SimdPixelSizes();
  const int64_t channels = image_.channels;
  ParallelFor(pixels(), GrainFor(channels), [&](int64_t begin, int64_t end, int worker) {
    for (int64_t count = 0; begin < end; begin += count) {
      count = std::min(end - begin, piece_pixels());
      for (int64_t map = 0; map < maps(); ++map) {
        float* to = sizes + map * pixels() + begin;
        // Sizes start above zero, because ValueRange::tiniest ignores zeros and must give the
        // smallest size.
        std::fill_n(to, count, std::numeric_limits<float>::denorm_min());
        if (prologue_) {
          float* piece = sizes + pixels() + worker * piece_pixels() * channels;
          prologue_->Copy(c, begin * channels, (begin + count) * channels, piece);
          measure(piece, channels, gains, channels, count, to);
          continue;
        }
        const int64_t first = map * map_width_;
        const float* gain = gains + first;
        for (const auto& [input, width] : parts_) {
          measure(c.input(input).raw<float>() + begin * width + first, width, gain,
                  std::min(width, map_width_), count, to);
          gain += width;
        }
      }
    }
  });
}

bool DynamicRangeTest::EveryWindowHolds(const float* sizes) const {
  const auto& [h, w, channels] = image_;
  const auto maxima = [&](int64_t reach) {
    if (w.input == 1 && w.output == 1) return WindowMaxima(sizes, 1, h, 1, reach);
    return WindowMaxima(WindowMaxima(sizes, h.input, w, 1, reach).data(), 1, h, w.output, reach);
  };
  return std::ranges::equal(maxima(0), maxima(reach_),
                            [](float window, float tile) { return tile / kMaxRatio <= window; });
}

bool DynamicRangeTest::operator()(ExecutionContext& c, const float* gains) const {
  auto* sizes = c.scratch<float>();
  MeasurePixels(c, gains, sizes);
  const int64_t area = image_.h.input * image_.w.input;
  std::atomic<bool> passes = true;
  ParallelFor(maps() * batch_, GrainFor(area), [&](int64_t begin, int64_t end) {
    for (const float* image = sizes + begin * area; image < sizes + end * area; image += area) {
      const ValueRange range = RangeOf(image, area);
      // In most feature maps all the pixels have similar sizes, and no window needs a closer look.
      const bool alike = range.high / kMaxRatio <= range.tiniest;
      if (!kTransformable.Contains(range) || !(alike || EveryWindowHolds(image))) passes = false;
    }
  });
  return passes;
}

Prepared GuardWinograd(Prepared prepared, const DynamicRangeTest& range_test, int64_t groups,
                       bool transposed, const PrepareContext& p) {
  if (range_test.HasEmptyWindows()) return Decline(kEmptyWindows);
  // An empty vector of gains means that the weights are refused.
  const auto gains_of = [=](const Tensor& weights) {
    const Tensor plain = weights.ToRowMajor();
    return MayGiveExactSums(plain) ? std::vector<float>() : ChannelGains(plain, groups, transposed);
  };
  std::shared_ptr<const Tensor> known;
  if (const Tensor* weights = p.constant(kWeights)) {
    known =
        Derive(p.problem().derived, StrCat("gains", groups, transposed ? "T" : ""), *weights, [&] {
          const std::vector<float> gains = gains_of(*weights);
          return Tensor::FromVector({std::ssize(gains)}, gains);
        });
    if (known->size() == 0)
      return Decline("its weights are whole numbers or mostly zero, so its sums may be exact");
  }
  return prepared
      .Scratch(std::max(prepared.contract().scratch_bytes, range_test.ScratchBytes(p.threads())))
      .OnlyFor(kWeights, kTransformable)
      .OnlyIf([=](ExecutionContext& c) {
        if (known) return range_test(c, known->raw<float>());
        const std::vector<float> gains = gains_of(c.input(kWeights));
        return !gains.empty() && range_test(c, gains.data());
      });
}

}  // namespace oarlock::internal::kernels::tuned
