#include "oarlock/kernels/native/tuned/winograd_guard.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

// A pixel moves the other outputs of its tile by about 1e-7 of its size, so at this ratio they stay
// within 1e-5 of their own.
constexpr float kMostRatio = 64;

// The data goes through a prefix about so many floats at a time, which stay in the first cache.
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
#pragma omp simd
      for (int64_t i = 0; i < (last - first) * inner; ++i)
        to[i] = from[i] > to[i] ? from[i] : to[i];
    }
  }
  return maxima;
}

bool MayLieInThePadding(const WindowAxis& axis) {
  return axis.Source(0, axis.kernel - 1) < 0 || axis.Source(axis.output - 1, 0) >= axis.input ||
         axis.dilation > axis.input;
}

// Such a filter counts or takes differences, and its caller may expect whole numbers of it. For
// trained weights this ends at the first one.
bool AreWholeNumbers(const Tensor& weights) {
  const auto is_whole = [](float weight) { return std::floor(weight) == weight; };
  if (!is_whole(*weights.raw<float>())) return false;
  const Tensor plain = weights.ToRowMajor();
  return std::all_of(plain.raw<float>(), plain.raw<float>() + plain.size(), is_whole);
}

}  // namespace

EvennessTest::EvennessTest(const Image& image, int64_t batch, int64_t reach,
                           std::vector<Part> parts, std::optional<Prefix> prefix)
    : image_(image),
      batch_(batch),
      reach_(reach),
      parts_(std::move(parts)),
      prefix_(std::move(prefix)) {}

int64_t EvennessTest::piece_floats() const {
  return prefix_ ? CeilDiv(kPiece, image_.channels) * image_.channels : 0;
}

int64_t EvennessTest::ScratchBytes(int threads) const {
  return (pixels() + threads * piece_floats()) * sizeof(float);
}

bool EvennessTest::HasEmptyWindows() const {
  return MayLieInThePadding(image_.h) || MayLieInThePadding(image_.w);
}

void EvennessTest::MeasurePixels(ExecutionContext& c, float* sizes) const {
  const PixelSizeLoop measure = SimdPixelSizes();
  const int64_t channels = image_.channels;
  ParallelFor(pixels(), GrainFor(channels), [&](int64_t begin, int64_t end, int worker) {
    // No size is zero, so that the range of the sizes tells the least of them.
    std::fill(sizes + begin, sizes + end, std::numeric_limits<float>::denorm_min());
    if (!prefix_) {
      for (const auto& [input, width] : parts_)
        measure(c.input(input).raw<float>() + begin * width, width, end - begin, sizes + begin);
      return;
    }
    float* piece = sizes + pixels() + worker * piece_floats();
    for (int64_t count = 0; begin < end; begin += count) {
      count = std::min(end - begin, piece_floats() / channels);
      prefix_->Copy(c, begin * channels, (begin + count) * channels, piece);
      measure(piece, channels, count, sizes + begin);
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

bool EvennessTest::operator()(ExecutionContext& c) const {
  auto* sizes = c.scratch<float>();
  MeasurePixels(c, sizes);
  const int64_t area = image_.h.input * image_.w.input;
  std::atomic<bool> even = true;
  ParallelFor(batch_, GrainFor(area), [&](int64_t begin, int64_t end) {
    for (const float* image = sizes + begin * area; image < sizes + end * area; image += area) {
      const ValueRange range = RangeOf(image, area);
      // In most feature maps all the pixels are alike, and the windows need no closer look.
      const bool alike = range.high / kMostRatio <= range.tiniest;
      if (!kTransformable.Contains(range) || !(alike || EveryWindowHolds(image))) even = false;
    }
  });
  return even;
}

Prepared GuardWinograd(Prepared prepared, const EvennessTest& is_even, const PrepareContext& p) {
  if (is_even.HasEmptyWindows()) return Decline(kEmptyWindows);
  const Tensor* constant = p.constant(1);
  if (constant != nullptr && AreWholeNumbers(*constant))
    return Decline("its weights are whole numbers, so its sums may be counts");
  return prepared
      .Scratch(std::max(prepared.contract().scratch_bytes, is_even.ScratchBytes(p.threads())))
      .OnlyFor(1, kTransformable)
      .OnlyIf([is_even, varying = constant == nullptr](ExecutionContext& c) {
        return !(varying && AreWholeNumbers(c.input(1))) && is_even(c);
      });
}

}  // namespace oarlock::internal::native
