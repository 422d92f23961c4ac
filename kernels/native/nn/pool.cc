// The kernels for max and average pooling and their gradients, on one to three spatial axes.

#include "oarlock/framework/ops/nn/pool.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "oarlock/kernels/common/window3d.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

using MaxPoolTypes = Types<float, double, int8_t, uint8_t>;

// Views the tensors as [planes, spatial..., lanes]. The channels are the lanes if they are
// innermost, and are otherwise counted among the planes.
struct Task {
  Axes axes;
  int64_t planes;
  int64_t lanes;
  bool count_include_pad;
};

// The taps of the window at one output position, and the divisor of their average.
class Taps {
 public:
  Taps(const Task& task, const std::array<int64_t, 3>& position)
      : task_(task), position_(position) {
    for (size_t i = 0; i < 3; ++i) {
      const WindowAxis& a = task.axes[i];
      const int64_t start = a.Source(position[i], 0);
      taps_[i] = StepsWithin(start, a.dilation, a.kernel, a.input);
      const auto counted = task.count_include_pad
                               ? StepsWithin(start + a.pad_begin, a.dilation, a.kernel,
                                             a.input + a.pad_begin + a.pad_end)
                               : taps_[i];
      divisor_ *= static_cast<double>(counted.second - counted.first);
    }
  }

  double divisor() const { return divisor_; }

  // Calls `body(offset)` with the offset within a plane of each tap that is not in the padding.
  template <class Body>
  void ForEach(const Body& body) const {
    const auto& [d, h, w] = task_.axes;
    for (int64_t i = taps_[0].first; i < taps_[0].second; ++i) {
      for (int64_t j = taps_[1].first; j < taps_[1].second; ++j) {
        const int64_t row =
            (d.Source(position_[0], i) * h.input + h.Source(position_[1], j)) * w.input;
        for (int64_t k = taps_[2].first; k < taps_[2].second; ++k)
          body((row + w.Source(position_[2], k)) * task_.lanes);
      }
    }
  }

 private:
  const Task& task_;
  std::array<int64_t, 3> position_;
  std::array<std::pair<int64_t, int64_t>, 3> taps_;
  double divisor_ = 1;
};

// Averages a large window. It sums in f64, so that the sum does not drift.
template <class T>
void AverageInF64(const Taps& taps, int64_t lanes, const T* plane, T* out) {
  constexpr int64_t kLanes = 64;
  for (int64_t first = 0; first < lanes; first += kLanes) {
    const int64_t count = std::min(kLanes, lanes - first);
    std::array<double, kLanes> sums{};
    taps.ForEach([&](int64_t offset) {
      for (int64_t l = 0; l < count; ++l) sums[l] += plane[offset + first + l];
    });
    for (int64_t l = 0; l < count; ++l) out[first + l] = static_cast<T>(sums[l] / taps.divisor());
  }
}

template <class T, bool is_max>
void PoolPixel(const Taps& taps, int64_t lanes, const T* plane, T* out) {
  if (!is_max && taps.divisor() > 1024) return AverageInF64(taps, lanes, plane, out);
  using Limits = std::numeric_limits<T>;
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  std::fill_n(out, lanes, is_max ? lowest : T{0});
  taps.ForEach([&](int64_t offset) {
    const T* in = plane + offset;
#pragma omp simd
    for (int64_t l = 0; l < lanes; ++l) {
      // In a maximum, a NaN replaces any value and is never replaced by a number. Two selections
      // vectorise, where one with || does not.
      const T value = in[l];
      const T larger = value > out[l] ? value : out[l];
      out[l] = is_max ? (std::isnan(value) ? value : larger) : out[l] + value;
    }
  });
  if (is_max || taps.divisor() == 0) return;
  for (int64_t l = 0; l < lanes; ++l) out[l] /= static_cast<T>(taps.divisor());
}

template <class T, bool is_max>
void PoolAll(const Task& task, ExecutionContext& c) {
  const T* x = c.input(0).raw<T>();
  T* y = c.output(0).mutable_raw<T>();
  const auto& [d, h, w] = task.axes;
  const int64_t plane_size = d.input * h.input * w.input * task.lanes;
  const int64_t grain = GrainFor(4 * w.output * task.lanes);
  ParallelFor(task.planes * d.output * h.output, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const T* plane = x + line / h.output / d.output * plane_size;
      std::array<int64_t, 3> position = {line / h.output % d.output, line % h.output, 0};
      for (; position[2] < w.output; ++position[2]) {
        PoolPixel<T, is_max>(Taps(task, position), task.lanes, plane,
                             y + (line * w.output + position[2]) * task.lanes);
      }
    }
  });
}

// A task of the gradient covers this many lanes of one plane. Windows overlap, so the threads never
// split the pixels.
constexpr int64_t kGradLanes = 64;

// Adds dy to the element of dx at the window's first maximum, or at its last NaN.
template <class T>
void SendToMaximum(const Taps& taps, int64_t lanes, const T* x, const T* dy, T* dx) {
  std::array<T, kGradLanes> best;
  std::array<int64_t, kGradLanes> place;
  bool met = false;
  taps.ForEach([&](int64_t offset) {
    for (int64_t l = 0; l < lanes; ++l) {
      const T value = x[offset + l];
      const bool wins = !met || value > best[l] || std::isnan(value);
      best[l] = wins ? value : best[l];
      place[l] = wins ? offset : place[l];
    }
    met = true;
  });
  for (int64_t l = 0; met && l < lanes; ++l) dx[place[l] + l] += dy[l];
}

template <class T>
void PoolBackward(const Task& task, bool is_max, ExecutionContext& c) {
  const auto& [d, h, w] = task.axes;
  const int64_t pixels = d.input * h.input * w.input;
  const int64_t outputs = d.output * h.output * w.output;
  const int64_t parts = CeilDiv(task.lanes, kGradLanes);
  ParallelFor(task.planes * parts, GrainFor(4 * pixels * task.lanes / parts),
              [&](int64_t begin, int64_t end) {
                for (int64_t part = begin; part < end; ++part) {
                  const int64_t first = part % parts * kGradLanes;
                  const int64_t lanes = std::min(kGradLanes, task.lanes - first);
                  const int64_t start = part / parts * pixels * task.lanes + first;
                  const T* dy = c.input(1).raw<T>() + part / parts * outputs * task.lanes + first;
                  T* dx = c.output(0).mutable_raw<T>() + start;
                  for (int64_t i = 0; i < pixels; ++i)
                    std::fill_n(dx + i * task.lanes, lanes, T{0});
                  for (int64_t i = 0; i < outputs; ++i, dy += task.lanes) {
                    const Taps taps(
                        task, {i / w.output / h.output, i / w.output % h.output, i % w.output});
                    if (is_max) {
                      SendToMaximum(taps, lanes, c.input(0).raw<T>() + start, dy, dx);
                      continue;
                    }
                    const auto share = static_cast<T>(1 / taps.divisor());
                    taps.ForEach([&](int64_t offset) {
                      for (int64_t l = 0; l < lanes; ++l) dx[offset + l] += dy[l] * share;
                    });
                  }
                }
              });
}

// Asks `prepared` for all tensors in row-major layout if x has that, and channels-last otherwise.
Task Arrange(const Pooling& pooling, const PrepareContext& p, Prepared& prepared) {
  const TensorDesc& x = p.input(0);
  const bool channels_last = !IsRowMajor(x);
  if (channels_last) {
    for (int i = 0; i < p.num_inputs(); ++i)
      prepared.Want(i, Layout::ChannelsLast(p.input(i).dims));
    prepared.Give(0, Layout::ChannelsLast(p.output(0).dims));
  }
  return {To3d(pooling.window), x.dims[0] * (channels_last ? 1 : x.dims[1]),
          channels_last ? x.dims[1] : 1, pooling.count_include_pad};
}

Prepared PreparePoolGrad(const Pooling& pooling, PrepareContext& p) {
  Prepared prepared(p);
  const Task task = Arrange(pooling, p, prepared);
  return prepared.Run([task, is_max = pooling.max](ExecutionContext& c) {
    FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { PoolBackward<T>(task, is_max, c); });
  });
}

template <class T>
void FindMaxima(const Task& task, ExecutionContext& c) {
  const auto& [d, h, w] = task.axes;
  const int64_t outputs = d.output * h.output * w.output;
  ParallelFor(task.planes * outputs, GrainFor(16 * task.lanes), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const int64_t i = at % outputs;
      const Taps taps(task, {i / w.output / h.output, i / w.output % h.output, i % w.output});
      const T* x = c.input(0).raw<T>() + at / outputs * d.input * h.input * w.input * task.lanes;
      for (int64_t lane = 0; lane < task.lanes; ++lane, ++x) {
        int64_t best = -1;
        taps.ForEach([&](int64_t offset) {
          if (best < 0 || (!(x[offset] <= x[best]) && !std::isnan(x[best]))) best = offset;
        });
        c.output(0).mutable_raw<int64_t>()[at * task.lanes + lane] =
            best < 0 ? -1 : best / task.lanes;
      }
    }
  });
}

Prepared PrepareIndices(const MaxPoolIndices& op, PrepareContext& p) {
  Prepared prepared(p);
  const Task task = Arrange(PoolingOf(op.pool, p.input(0).dims), p, prepared);
  return prepared.Run([task](ExecutionContext& c) {
    MaxPoolTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { FindMaxima<T>(task, c); });
  });
}

Prepared PreparePool(const Pooling& pooling, PrepareContext& p) {
  Prepared prepared(p);
  const Task task = Arrange(pooling, p, prepared);
  return prepared.Run([task, is_max = pooling.max](ExecutionContext& c) {
    const DType dtype = c.input(0).dtype();
    if (is_max) {
      MaxPoolTypes::Dispatch(dtype, [&]<class T>() { PoolAll<T, true>(task, c); });
    } else {
      FloatTypes::Dispatch(dtype, [&]<class T>() { PoolAll<T, false>(task, c); });
    }
  });
}

}  // namespace

void RegisterPool(Registry& registry) {
  const auto prepare = [](const auto& op, PrepareContext& p) {
    return PreparePool(PoolingOf(op, p.input(0).dims), p);
  };
  AddKernel<MaxPool>(registry, "pool", MaxPoolTypes::DTypes(), prepare);
  AddKernel<MaxPoolIndices>(registry, "pool", MaxPoolTypes::DTypes(), PrepareIndices);
  AddKernel<AvgPool>(registry, "pool", FloatTypes::DTypes(), prepare);
  AddKernels<PoolGradOps>(registry, "pool", FloatTypes::DTypes(),
                          [](const auto& op, PrepareContext& p) {
                            return PreparePoolGrad(PoolingOf(op.forward, p.input(0).dims), p);
                          });
}

}  // namespace oarlock::internal::kernels::native
