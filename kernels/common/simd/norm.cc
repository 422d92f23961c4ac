// The vector loops for layer, RMS and group normalisation. A layer norm takes three passes: the
// mean, the variance and the result.

#include "oarlock/kernels/common/simd/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/simd/norm.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/common/simd/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

// Returns the sum of `term(offset)` along the axis. It sums 128 vectors at a time from zero, so
// that a long sum does not drift.
template <class T, bool is_row, class Term>
HWY_INLINE auto Total(const Vectors<T, is_row>& v, const Term& term) {
  const auto zero = Simd<T>::Set(0);
  auto total = zero;
  for (int64_t i = 0; i < v.end;) {
    auto part = zero;
    for (const int64_t stop = std::min(v.end, i + 128 * v.stride); i < stop; i += v.stride)
      part = hn::Add(part, v.Trim(term(i), i, zero));
    total = hn::Add(total, part);
  }
  return v.Sum(total);
}

template <class T, bool is_row>
HWY_INLINE void Normalize(const Vectors<T, is_row>& v, const NormTask& task, int64_t offset) {
  using S = Simd<T>;
  const T* x = static_cast<const T*>(task.x) + offset;
  const auto length = S::Set(static_cast<double>(task.length));
  // The first value is subtracted from all of them. Values that lie close together far from zero
  // then keep their differences, and equal values give exactly zero.
  const auto origin = is_row ? hn::Set(S::d, *x) : v.Load(x, 0);
  const auto shifted = [&](int64_t i) HWY_ATTR { return hn::Sub(v.Load(x, i), origin); };
  const auto mean = hn::Div(Total(v, shifted), length);
  const auto squares = Total(v, [&](int64_t i) HWY_ATTR {
    const auto centred = hn::Sub(shifted(i), mean);
    return hn::Mul(centred, centred);
  });
  const auto gain =
      hn::Div(S::Set(1), hn::Sqrt(hn::Add(hn::Div(squares, length), S::Set(task.epsilon))));
  for (int64_t i = 0, k = 0; i < v.end; i += v.stride, ++k) {
    const auto parameter = [&](const void* data) HWY_ATTR {
      return is_row ? v.Load(static_cast<const T*>(data), i)
                    : hn::Set(S::d, static_cast<const T*>(data)[k]);
    };
    const auto unit = hn::Mul(hn::Sub(shifted(i), mean), gain);
    v.Store(hn::MulAdd(unit, parameter(task.scale), parameter(task.bias)),
            static_cast<T*>(task.y) + offset, i);
  }
}

template <class T>
void LayerNormFor(const NormTask& task) {
  constexpr int64_t kLanes = Simd<T>::kLanes;
  for (int64_t i = 0; i < task.count; i += task.stride == 1 ? 1 : kLanes) {
    if (task.stride == 1) {
      Normalize(Vectors<T, true>{task.length, kLanes, 0}, task, i * task.length);
    } else {
      Normalize(Vectors<T, false>{task.length * task.stride, task.stride, task.count - i}, task, i);
    }
  }
}

template <class T>
void RmsNormFor(const NormTask& task) {
  using S = Simd<T>;
  const Vectors<T, true> v{task.length, S::kLanes, 0};
  const auto* scale = static_cast<const T*>(task.scale);
  for (int64_t offset = 0; offset < task.count * task.length; offset += task.length) {
    const T* x = static_cast<const T*>(task.x) + offset;
    const auto squares =
        Total(v, [&](int64_t i) HWY_ATTR { return hn::Mul(v.Load(x, i), v.Load(x, i)); });
    const auto mean = hn::Div(squares, S::Set(static_cast<double>(task.length)));
    const auto gain = hn::Div(S::Set(1), hn::Sqrt(hn::Add(mean, S::Set(task.epsilon))));
    for (int64_t i = 0; i < v.end; i += v.stride) {
      const auto unit = hn::Mul(v.Load(x, i), gain);
      v.Store(scale ? hn::Mul(unit, v.Load(scale, i)) : unit, static_cast<T*>(task.y) + offset, i);
    }
  }
}

template <class T>
void ColumnMoments(const void* data, int64_t rows, int64_t columns, void* sums) {
  using S = Simd<T>;
  const T* x = static_cast<const T*>(data);
  S::ForEachVector(columns, [&](int64_t i, int64_t width) OARLOCK_INLINE {
    const auto origin = S::Load(x + i, width);
    auto sum = S::Set(0);
    auto squares = S::Set(0);
    for (int64_t row = 0; row < rows; ++row) {
      // Going down a column defeats the hardware's prefetcher, so this fetches the rows that come
      // next, in order.
      Prefetch(x + rows * (columns + i) + row * S::kLanes);
      const auto difference = hn::Sub(S::Load(x + row * columns + i, width), origin);
      sum = hn::Add(sum, difference);
      squares = hn::MulAdd(difference, difference, squares);
    }
    S::Store(sum, static_cast<T*>(sums) + i, width);
    S::Store(squares, static_cast<T*>(sums) + columns + i, width);
  });
}

template <class T>
void ColumnAffine(const void* x, int64_t rows, int64_t columns, const void* vectors, void* y) {
  using S = Simd<T>;
  for (int64_t at = 0; at < rows * columns; at += columns) {
    S::ForEachVector(columns, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      const auto load = [&](const void* data, int64_t offset) OARLOCK_INLINE {
        return S::Load(static_cast<const T*>(data) + offset + i, width);
      };
      const auto centred = hn::Sub(load(x, at), load(vectors, 0));
      S::Store(hn::MulAdd(centred, load(vectors, columns), load(vectors, 2 * columns)),
               static_cast<T*>(y) + at + i, width);
    });
  }
}

ColumnMomentsLoop PickColumnMoments(DType dtype) {
  return dtype == DType::kF32 ? ColumnMoments<float> : ColumnMoments<double>;
}

ColumnAffineLoop PickColumnAffine(DType dtype) {
  return dtype == DType::kF32 ? ColumnAffine<float> : ColumnAffine<double>;
}

NormLoop PickRmsNorm(DType dtype) {
  return dtype == DType::kF32 ? RmsNormFor<float> : RmsNormFor<double>;
}

NormLoop PickLayerNorm(DType dtype) {
  return dtype == DType::kF32 ? LayerNormFor<float> : LayerNormFor<double>;
}

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels {

HWY_EXPORT(PickLayerNorm);
HWY_EXPORT(PickRmsNorm);
HWY_EXPORT(PickColumnMoments);
HWY_EXPORT(PickColumnAffine);

ColumnMomentsLoop SimdColumnMoments(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickColumnMoments)(dtype);
}
ColumnAffineLoop SimdColumnAffine(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickColumnAffine)(dtype);
}

NormLoop SimdRmsNorm(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickRmsNorm)(dtype); }

NormLoop SimdLayerNorm(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickLayerNorm)(dtype); }

}  // namespace oarlock::internal::kernels
#endif
