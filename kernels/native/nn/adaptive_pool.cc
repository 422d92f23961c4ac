// The kernels for adaptive pooling and its gradient. Lowering leaves them one axis to pool.

#include "oarlock/framework/ops/nn/adaptive_pool.h"

#include <cmath>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"

namespace oarlock::internal::kernels::native {
namespace {

// One window of a line, whose elements lie `stride` apart.
template <class T>
struct AdaptiveWindow {
  AdaptiveWindow(const Lines& lines, int64_t line, int64_t index)
      : first(index * lines.in_length / lines.out_length),
        count(CeilDiv((index + 1) * lines.in_length, lines.out_length) - first),
        stride(lines.inner),
        in(lines.In(line) + first * stride),
        out(lines.Out(line) + index * stride) {}

  // Returns the offset of the first maximum, or of the last NaN.
  int64_t Largest(const T* x) const {
    int64_t best = in;
    for (int64_t at = in; at < in + count * stride; at += stride)
      best = x[at] > x[best] || std::isnan(x[at]) ? at : best;
    return best;
  }

  T Mean(const T* x) const {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += x[in + i * stride];
    return static_cast<T>(sum / static_cast<double>(count));
  }

  int64_t first;
  int64_t count;
  int64_t stride;
  int64_t in;   // The window starts at this offset in x.
  int64_t out;  // Its result lies at this offset.
};

// Computes the result, or with a second input the gradient. Windows overlap, so the threads never
// split a line.
template <class T>
void PoolLines(const Lines& lines, bool is_max, ExecutionContext& c) {
  const T* x = c.input(0).raw<T>();
  const T* dy = c.num_inputs() > 1 ? c.input(1).raw<T>() : nullptr;
  T* result = c.output(0).mutable_raw<T>();
  ParallelFor(lines.count(), GrainFor(lines.in_length + lines.out_length),
              [&](int64_t begin, int64_t end) {
                for (int64_t line = begin; line < end; ++line) {
                  for (int64_t i = 0; dy != nullptr && i < lines.in_length; ++i)
                    result[lines.In(line) + i * lines.inner] = 0;
                  for (int64_t index = 0; index < lines.out_length; ++index) {
                    const AdaptiveWindow<T> w(lines, line, index);
                    if (dy == nullptr) {
                      result[w.out] = is_max ? x[w.Largest(x)] : w.Mean(x);
                    } else if (is_max) {
                      result[w.Largest(x)] += dy[w.out];
                    } else {
                      for (int64_t i = 0; i < w.count; ++i)
                        result[w.in + i * w.stride] += dy[w.out] / static_cast<T>(w.count);
                    }
                  }
                }
              });
}

Prepared PrepareAdaptivePool(bool is_max, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const bool is_gradient = p.num_inputs() > 1;
  const Dims& y = is_gradient ? p.input(1).dims : p.output(0).dims;
  const int64_t axis = AxesThatDiffer(x.dims, y)[0];
  const Dims order = AxisOrder({x.dims, PlainLike(x)});
  const Layout whole = Layout::Ordered(x.dims, order);
  const Layout pooled = Layout::Ordered(y, order);
  const int64_t inner = pooled.strides()[axis];
  const Lines lines{NumElements(y) / y[axis] / inner, x.dims[axis], y[axis], inner};
  Prepared prepared(p);
  if (is_gradient) prepared.Want(1, pooled);
  return prepared.Want(0, whole)
      .Give(0, is_gradient ? whole : pooled)
      .Run([=](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(),
                             [&]<class T>() { PoolLines<T>(lines, is_max, c); });
      });
}

}  // namespace

void RegisterAdaptivePool(Registry& registry) {
  AddKernels<Family<AdaptiveAvgPool, AdaptivePoolGrad<false>>>(
      registry, "pool", FloatTypes::DTypes(),
      [](const auto&, PrepareContext& p) { return PrepareAdaptivePool(/*is_max=*/false, p); });
  AddKernels<Family<AdaptiveMaxPool, AdaptivePoolGrad<true>>>(
      registry, "pool", FloatTypes::DTypes(),
      [](const auto&, PrepareContext& p) { return PrepareAdaptivePool(/*is_max=*/true, p); });
}

}  // namespace oarlock::internal::kernels::native
