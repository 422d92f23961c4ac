// The kernels that pool over boxes. They work on channels-last images, a vector of channels at a
// time.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/boxes.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// One channels-last image.
template <class T>
struct RoiImage {
  const T* pixels;
  int64_t height;
  int64_t width;
  int64_t channels;

  const T* At(int64_t row, int64_t column) const {
    return pixels + (row * width + column) * channels;
  }
};

// The samples of one bin along one axis.
template <class T>
class BinSamples {
 public:
  // The two pixels between which a sample lies, and the weight of the second.
  struct Sample {
    int64_t low;
    int64_t high;
    T fraction;
  };

  // The box runs from `from` to `to`, and is cut into `bins`.
  BinSamples(const RoiAlign& op, T from, T to, int64_t bins, int64_t bin, int64_t size)
      : size_(size) {
    const T offset = op.half_pixel ? 0.5 : 0;
    const T start = from * static_cast<T>(op.scale) - offset;
    const T length = to * static_cast<T>(op.scale) - offset - start;
    bin_size_ = (op.half_pixel ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
    start_ = start + static_cast<T>(bin) * bin_size_;
    count_ = op.samples > 0
                 ? op.samples
                 : std::clamp<int64_t>(Saturated<int64_t>(std::ceil(bin_size_)), 0, kMaxElements);
    end_ = count_;
    // A box may be far larger than the image, and then only the samples near that are visited.
    if (op.samples == 0 && count_ > size) {
      const double step = static_cast<double>(bin_size_) / static_cast<double>(count_);
      begin_ = std::clamp<int64_t>(Saturated<int64_t>((-2 - start_) / step), 0, count_);
      end_ = std::min(begin_ + 2 * size + 8, count_);
    }
  }

  double count() const { return static_cast<double>(count_); }

  // Visits the samples that lie within a pixel of the image.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t i = begin_; i < end_ && size_ > 0; ++i) {
      const T place = start_ + (static_cast<T>(i) + T{0.5}) * bin_size_ / static_cast<T>(count_);
      if (!(place >= -1 && place <= static_cast<T>(size_))) continue;
      const auto low = std::min(static_cast<int64_t>(std::max<T>(place, 0)), size_ - 1);
      const bool is_last = low == size_ - 1;
      visit(Sample{low, is_last ? low : low + 1,
                   is_last ? 0 : std::max<T>(place, 0) - static_cast<T>(low)});
    }
  }

 private:
  int64_t size_;
  T start_;
  T bin_size_;
  int64_t count_;
  int64_t begin_ = 0;
  int64_t end_;
};

template <class T>
void PoolBin(const RoiAlign& op, const RoiImage<T>& image, const T* box, int64_t row,
             int64_t column, T* out) {
  const BinSamples<T> rows(op, box[1], box[3], op.height, row, image.height);
  const BinSamples<T> columns(op, box[0], box[2], op.width, column, image.width);
  const double samples = std::max(rows.count() * columns.count(), 1.0);
  auto result = Write(out, image.channels);
  result.setConstant(op.max ? -std::numeric_limits<T>::infinity() : 0);
  double visited = 0;
  rows.ForEach([&](const auto& y) {
    columns.ForEach([&](const auto& x) {
      const auto term = [&](int64_t r, int64_t k, T weight) {
        return weight * Read(image.At(r, k), image.channels);
      };
      const auto a = term(y.low, x.low, (1 - y.fraction) * (1 - x.fraction));
      const auto b = term(y.low, x.high, (1 - y.fraction) * x.fraction);
      const auto c = term(y.high, x.low, y.fraction * (1 - x.fraction));
      const auto d = term(y.high, x.high, y.fraction * x.fraction);
      if (op.max) {
        result = result.max(a.max(b).max(c.max(d)));
      } else {
        result += a + b + c + d;
      }
      ++visited;
    });
  });
  // A sample outside the image is 0.
  if (op.max && visited < samples) result = result.max(0);
  if (!op.max) result *= static_cast<T>(1 / samples);
}

// Returns the range of pixels that one bin covers along one axis.
template <class T>
std::pair<int64_t, int64_t> BinPixels(T from, T to, T scale, int64_t bins, int64_t bin,
                                      int64_t size) {
  const T start = std::round(from * scale);
  const T bin_size = std::max<T>(std::round(to * scale) - start + 1, 1) / static_cast<T>(bins);
  const auto within = [&](T place) {
    return std::clamp<int64_t>(Saturated<int64_t>(place + start), 0, size);
  };
  return {within(std::floor(static_cast<T>(bin) * bin_size)),
          within(std::ceil(static_cast<T>(bin + 1) * bin_size))};
}

template <class T>
void PoolBin(const RoiMaxPool& op, const RoiImage<T>& image, const T* box, int64_t row,
             int64_t column, T* out) {
  const auto scale = static_cast<T>(op.scale);
  const auto [top, bottom] = BinPixels(box[1], box[3], scale, op.height, row, image.height);
  const auto [left, right] = BinPixels(box[0], box[2], scale, op.width, column, image.width);
  auto result = Write(out, image.channels);
  result.setConstant(top < bottom && left < right ? -std::numeric_limits<T>::infinity() : 0);
  for (int64_t y = top; y < bottom; ++y) {
    for (int64_t x = left; x < right; ++x)
      result = result.max(Read(image.At(y, x), image.channels));
  }
}

template <class T, class Pool>
void PoolBoxes(const Pool& op, ExecutionContext& c) {
  const Dims& dims = c.input(0).dims();
  const int64_t bins = op.height * op.width;
  ParallelFor(c.input(2).size() * bins, GrainFor(8 * dims[1]), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t box = at / bins;
      const int64_t sample = c.input(2).raw<int64_t>()[box];
      OARLOCK_ENFORCE(sample >= 0 && sample < dims[0], "box ", box, " is in image ", sample,
                      ", but there are ", dims[0]);
      const RoiImage<T> image{c.input(0).raw<T>() + sample * dims[1] * dims[2] * dims[3], dims[2],
                              dims[3], dims[1]};
      PoolBin(op, image, c.input(1).raw<T>() + 4 * box, at % bins / op.width, at % op.width,
              c.output(0).mutable_raw<T>() + at * dims[1]);
    }
  });
}

}  // namespace

void RegisterRoiPool(Registry& registry) {
  AddKernels<Family<RoiAlign, RoiMaxPool>>(
      registry, "roi_pool", FloatTypes::DTypes(), [](const auto& op, PrepareContext& p) {
        return Prepared(p)
            .Want(0, Layout::ChannelsLast(p.input(0).dims))
            .Give(0, Layout::ChannelsLast(p.output(0).dims))
            .Run([op](ExecutionContext& c) {
              FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { PoolBoxes<T>(op, c); });
            });
      });
}

}  // namespace oarlock::internal::kernels::native
