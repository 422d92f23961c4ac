#include "oarlock/framework/ops/pool.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "oarlock/kernels/native/register.h"
#include "oarlock/kernels/native/window3d.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

using MaxPoolTypes = Types<float, double, int8_t, uint8_t>;

// The tensors are [planes, spatial..., lanes]: the channels are part of one or the other.
struct Task {
  std::array<WindowAxis, 3> axes;
  int64_t planes;
  int64_t lanes;
  bool count_include_pad;
};

template <class T, bool is_max>
void PoolPixel(const Task& task, const std::array<int64_t, 3>& position, const T* plane, T* out) {
  std::array<std::pair<int64_t, int64_t>, 3> taps;
  double divisor = 1;
  for (size_t i = 0; i < 3; ++i) {
    const WindowAxis& a = task.axes[i];
    const int64_t start = a.Source(position[i], 0);
    taps[i] = StepsWithin(start, a.dilation, a.kernel, a.input);
    const auto counted = task.count_include_pad
                             ? StepsWithin(start + a.pad_begin, a.dilation, a.kernel,
                                           a.input + a.pad_begin + a.pad_end)
                             : taps[i];
    divisor *= static_cast<double>(counted.second - counted.first);
  }

  using Limits = std::numeric_limits<T>;
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  const int64_t lanes = task.lanes;
  std::fill_n(out, lanes, is_max ? lowest : T{0});
  const auto& [d, h, w] = task.axes;
  for (int64_t i = taps[0].first; i < taps[0].second; ++i) {
    for (int64_t j = taps[1].first; j < taps[1].second; ++j) {
      const int64_t row = (d.Source(position[0], i) * h.input + h.Source(position[1], j)) * w.input;
      for (int64_t k = taps[2].first; k < taps[2].second; ++k) {
        const T* in = plane + (row + w.Source(position[2], k)) * lanes;
#pragma omp simd
        for (int64_t l = 0; l < lanes; ++l) {
          // A NaN wins and stays.
          out[l] = is_max ? (in[l] > out[l] || std::isnan(in[l]) ? in[l] : out[l]) : out[l] + in[l];
        }
      }
    }
  }
  if (is_max || divisor == 0) return;
  for (int64_t l = 0; l < lanes; ++l) out[l] /= static_cast<T>(divisor);
}

template <class T, bool is_max>
void PoolAll(const Task& task, const T* x, T* y) {
  const auto& [d, h, w] = task.axes;
  const int64_t plane_size = d.input * h.input * w.input * task.lanes;
  const int64_t grain = GrainFor(4 * w.output * task.lanes);
  ParallelFor(task.planes * d.output * h.output, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const T* plane = x + line / h.output / d.output * plane_size;
      std::array<int64_t, 3> position = {line / h.output % d.output, line % h.output, 0};
      for (; position[2] < w.output; ++position[2]) {
        PoolPixel<T, is_max>(task, position, plane,
                             y + (line * w.output + position[2]) * task.lanes);
      }
    }
  });
}

Prepared PreparePool(const Pooling& pooling, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const bool channels_last = !IsRowMajor(x);
  const Task task{To3d(pooling.window), x.dims[0] * (channels_last ? 1 : x.dims[1]),
                  channels_last ? x.dims[1] : 1, pooling.count_include_pad};
  Prepared prepared(p);
  if (channels_last) {
    prepared.Want(0, Layout::ChannelsLast(x.dims)).Give(0, Layout::ChannelsLast(p.output(0).dims));
  }
  return prepared.Run([task, is_max = pooling.max](ExecutionContext& c) {
    const Tensor& in = c.input(0);
    Tensor& out = c.output(0);
    if (is_max) {
      MaxPoolTypes::Dispatch(in.dtype(), [&]<class T>() {
        PoolAll<T, true>(task, in.raw<T>(), out.mutable_raw<T>());
      });
    } else {
      FloatTypes::Dispatch(in.dtype(), [&]<class T>() {
        PoolAll<T, false>(task, in.raw<T>(), out.mutable_raw<T>());
      });
    }
  });
}

}  // namespace

void RegisterPool(Registry& registry) {
  const auto prepare = [](const auto& op, PrepareContext& p) {
    return PreparePool(PoolingOf(op, p.input(0).dims), p);
  };
  registry.AddKernel<MaxPool>(kNativeBackend, "pool", MaxPoolTypes::DTypes(), prepare);
  registry.AddKernel<AvgPool>(kNativeBackend, "pool", FloatTypes::DTypes(), prepare);
}

}  // namespace oarlock::internal::native
