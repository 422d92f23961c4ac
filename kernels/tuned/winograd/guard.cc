#include "oarlock/kernels/tuned/winograd/guard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include "oarlock/kernels/common/sums.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// A pixel moves the other outputs of its tile by about 1e-7 of its size, so at this ratio they stay
// within 1e-5 of their own.
constexpr float kMostRatio = 64;

// The transforms neither overflow nor meet a NaN if the data and the weights are in this range.
constexpr ValueRange kTransformable = ValueRange::UpTo(1e15F);

// A group of fewer channels is often zero over a whole window after a relu, and costs as much to
// test as to compute. So narrow groups are tested together.
constexpr int64_t kLeastMapWidth = 8;

// The data is measured about so many floats at a time, which stay in the first cache.
constexpr int64_t kPiece = 4096;

// Along the middle axis of [outer, axis.input, inner], the largest value in each window, with
// `reach` more taps at both ends. The result is [outer, axis.output, inner].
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

// The largest magnitude among each channel's weights, relative to the largest of its group.
std::vector<float> ChannelGains(const Tensor& weights, int64_t groups, bool transposed) {
  const Dims& dims = weights.dims();
  const int64_t channels = transposed ? dims[0] : dims[1];  // Of a group.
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
    // No channel is left out altogether, so that its infinities and huge values still show.
    own = (own / std::max(own.maxCoeff(), std::numeric_limits<float>::min())).max(0x1p-30F);
  }
  return gains;
}

// Filters that were made by hand count, or take differences, or read a few channels each. Their
// callers expect whole numbers and exact zeros of them. For trained weights this ends early.
bool AreHandMade(const Tensor& weights) {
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

EvennessTest::EvennessTest(const Image& image, int64_t batch, int64_t groups, int64_t reach,
                           std::vector<Part> parts, std::optional<PrologueRunner> prefix)
    : image_(image),
      batch_(batch),
      map_width_(image.channels / groups),
      reach_(reach),
      parts_(std::move(parts)),
      prefix_(std::move(prefix)) {
  const int64_t group = map_width_;
  while (map_width_ < image.channels &&
         (map_width_ < kLeastMapWidth || image.channels % map_width_ != 0))
    map_width_ += group;
}

int64_t EvennessTest::piece_pixels() const {
  return std::max<int64_t>(16, kPiece / image_.channels / 16 * 16);
}

int64_t EvennessTest::ScratchBytes(int threads) const {
  return (maps() * pixels() + (prefix_ ? threads * piece_pixels() * image_.channels : 0)) *
         sizeof(float);
}

bool EvennessTest::HasEmptyWindows() const {
  return MayLieInThePadding(image_.h) || MayLieInThePadding(image_.w);
}

void EvennessTest::MeasurePixels(ExecutionContext& c, const float* gains, float* sizes) const {
  const PixelSizeLoop measure = SimdPixelSizes();
  const int64_t channels = image_.channels;
  ParallelFor(pixels(), GrainFor(channels), [&](int64_t begin, int64_t end, int worker) {
    for (int64_t count = 0; begin < end; begin += count) {
      count = std::min(end - begin, piece_pixels());
      for (int64_t map = 0; map < maps(); ++map) {
        float* to = sizes + map * pixels() + begin;
        // No size is zero, so that the range of the sizes tells the least of them.
        std::fill_n(to, count, std::numeric_limits<float>::denorm_min());
        if (prefix_) {
          float* piece = sizes + pixels() + worker * piece_pixels() * channels;
          prefix_->Copy(c, begin * channels, (begin + count) * channels, piece);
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

bool EvennessTest::EveryWindowHolds(const float* sizes) const {
  const auto& [h, w, channels] = image_;
  const auto maxima = [&](int64_t reach) {
    if (w.input == 1 && w.output == 1) return WindowMaxima(sizes, 1, h, 1, reach);
    return WindowMaxima(WindowMaxima(sizes, h.input, w, 1, reach).data(), 1, h, w.output, reach);
  };
  return std::ranges::equal(maxima(0), maxima(reach_),
                            [](float window, float tile) { return tile / kMostRatio <= window; });
}

bool EvennessTest::operator()(ExecutionContext& c, const float* gains) const {
  auto* sizes = c.scratch<float>();
  MeasurePixels(c, gains, sizes);
  const int64_t area = image_.h.input * image_.w.input;
  std::atomic<bool> even = true;
  ParallelFor(maps() * batch_, GrainFor(area), [&](int64_t begin, int64_t end) {
    for (const float* image = sizes + begin * area; image < sizes + end * area; image += area) {
      const ValueRange range = RangeOf(image, area);
      // In most feature maps all the pixels are alike, and the windows need no closer look.
      const bool alike = range.high / kMostRatio <= range.tiniest;
      if (!kTransformable.Contains(range) || !(alike || EveryWindowHolds(image))) even = false;
    }
  });
  return even;
}

Prepared GuardWinograd(Prepared prepared, const EvennessTest& is_even, int64_t groups,
                       bool transposed, const PrepareContext& p) {
  if (is_even.HasEmptyWindows()) return Decline(kEmptyWindows);
  // Weights that Winograd must not take have no gains.
  const auto gains_of = [=](const Tensor& weights) {
    const Tensor plain = weights.ToRowMajor();
    return AreHandMade(plain) ? std::vector<float>() : ChannelGains(plain, groups, transposed);
  };
  std::shared_ptr<const Tensor> known;
  if (const Tensor* weights = p.constant(1)) {
    known =
        Derive(p.problem().derived, StrCat("gains", groups, transposed ? "T" : ""), *weights, [&] {
          const std::vector<float> gains = gains_of(*weights);
          return Tensor::FromVector({std::ssize(gains)}, gains);
        });
    if (known->size() == 0)
      return Decline("its weights are whole numbers or mostly zero, so its sums may be exact");
  }
  return prepared
      .Scratch(std::max(prepared.contract().scratch_bytes, is_even.ScratchBytes(p.threads())))
      .OnlyFor(1, kTransformable)
      .OnlyIf([=](ExecutionContext& c) {
        if (known) return is_even(c, known->raw<float>());
        const std::vector<float> gains = gains_of(c.input(1));
        return !gains.empty() && is_even(c, gains.data());
      });
}

}  // namespace oarlock::internal::kernels::tuned
