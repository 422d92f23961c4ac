// The kernel for col2im.

#include <algorithm>

#include "oarlock/framework/ops/nn/col2im.h"
#include "oarlock/kernels/common/window3d.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

using Col2ImTypes = Types<float, double, int64_t>;

// Adds one tap's value at every position to a plane.
template <class T>
void AddTapToPlane(const Axes& axes, int64_t tap, const T* values, T* plane) {
  using Sum = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, T>;
  const auto& [d, h, w] = axes;
  const auto inside = [](const WindowAxis& a, int64_t t) {
    return StepsWithin(a.Source(0, t), a.stride, a.output, a.input);
  };
  const int64_t td = tap / w.kernel / h.kernel;
  const int64_t th = tap / w.kernel % h.kernel;
  const int64_t tw = tap % w.kernel;
  const auto [front, back] = inside(d, td);
  const auto [top, bottom] = inside(h, th);
  const auto [left, right] = inside(w, tw);
  for (int64_t i = front; i < back; ++i) {
    for (int64_t j = top; j < bottom; ++j) {
      const T* from = values + (i * h.output + j) * w.output;
      T* row = plane + (d.Source(i, td) * h.input + h.Source(j, th)) * w.input;
      for (int64_t k = left; k < right; ++k) {
        T& pixel = row[w.Source(k, tw)];
        pixel = static_cast<T>(static_cast<Sum>(pixel) + static_cast<Sum>(from[k]));
      }
    }
  }
}

void Col2ImKernel(ExecutionContext& c) {
  const auto& op = c.op<Col2Im>();
  const Axes axes = To3d(op.window());
  const int64_t pixels = NumElements(op.image);
  const int64_t taps = NumElements(op.kernel);
  const int64_t positions = c.input(0).dims()[2];
  ParallelFor(
      c.output(0).size() / pixels, GrainFor(taps * positions), [&](int64_t begin, int64_t end) {
        Col2ImTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
          for (int64_t plane = begin; plane < end; ++plane) {
            T* y = c.output(0).mutable_raw<T>() + plane * pixels;
            std::fill_n(y, pixels, T{0});
            for (int64_t tap = 0; tap < taps; ++tap)
              AddTapToPlane(axes, tap, c.input(0).raw<T>() + (plane * taps + tap) * positions, y);
          }
        });
      });
}

}  // namespace

void RegisterCol2Im(Registry& registry) {
  AddKernel<Col2Im>(registry, "col2im", Col2ImTypes::DTypes(), Col2ImKernel);
}

}  // namespace oarlock::internal::kernels::native
