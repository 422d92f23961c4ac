#include "oarlock/kernels/native/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/native/simd_softmax.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/native/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::native::HWY_NAMESPACE {

template <class T, bool is_row>
struct Softmaxes : Vectors<T, is_row> {
  using Base = Vectors<T, is_row>;
  using Base::end, Base::stride, Base::Load, Base::Store, Base::Trim, Base::Sum;
  using S = Simd<T>;
  using V = typename S::V;

  HWY_NOINLINE void Forward(bool log, const T* x, T* y) const {
    const V lowest = hn::Neg(hn::Inf(S::d));
    V top = lowest;
    for (int64_t i = 0; i < end; i += stride) top = hn::Max(top, Trim(Load(x, i), i, lowest));
    if (is_row) top = hn::MaxOfLanes(S::d, top);

    V sum = S::Set(0);
    V lost = S::Set(0);
    for (int64_t i = 0; i < end; i += stride) {
      const V shifted = hn::Sub(Load(x, i), top);
      const V e = S::Exp(shifted);
      Store(log ? shifted : e, y, i);
      // Kahan's sum: a vocabulary is long enough for a plain one to drift.
      const V term = hn::Sub(Trim(e, i, S::Set(0)), lost);
      const V next = hn::Add(sum, term);
      lost = hn::Sub(hn::Sub(next, sum), term);
      sum = next;
    }
    const V norm = log ? S::Log(Sum(sum)) : hn::Div(S::Set(1), Sum(sum));
    for (int64_t i = 0; i < end; i += stride) {
      Store(log ? hn::Sub(Load(y, i), norm) : hn::Mul(Load(y, i), norm), y, i);
    }
  }

  HWY_NOINLINE void Backward(bool log, const T* y, const T* dy, T* dx) const {
    V sum = S::Set(0);
    for (int64_t i = 0; i < end; i += stride) {
      sum = log ? hn::Add(sum, Load(dy, i)) : hn::MulAdd(Load(dy, i), Load(y, i), sum);
    }
    sum = Sum(sum);
    for (int64_t i = 0; i < end; i += stride) {
      const V out = Load(y, i);
      const V upstream = Load(dy, i);
      Store(log ? hn::NegMulAdd(S::Exp(out), sum, upstream) : hn::Mul(out, hn::Sub(upstream, sum)),
            dx, i);
    }
  }

  void Run(bool log, const T* x, const T* dy, T* y, int64_t offset) const {
    if (dy == nullptr) return Forward(log, x + offset, y + offset);
    Backward(log, x + offset, dy + offset, y + offset);
  }
};

template <class T>
void SoftmaxFor(const SoftmaxTask& task) {
  constexpr int64_t kLanes = Simd<T>::kLanes;
  const T* x = static_cast<const T*>(task.x);
  const T* dy = static_cast<const T*>(task.dy);
  T* y = static_cast<T*>(task.y);
  const int64_t length = task.length;

  if (task.stride > 1) {
    for (int64_t i = 0; i < task.count; i += kLanes) {
      Softmaxes<T, false>{{length * task.stride, task.stride, task.count - i}}.Run(task.log, x, dy,
                                                                                   y, i);
    }
    return;
  }
  int64_t row = 0;
  // Rows shorter than a vector are turned into columns, a vector's worth at a time.
  for (; length < kLanes && row + kLanes <= task.count; row += kLanes) {
    std::array<T, kLanes * kLanes> tile;
    std::array<T, kLanes * kLanes> dy_tile;
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t r = 0; r < kLanes; ++r) tile[k * kLanes + r] = x[(row + r) * length + k];
      if (dy == nullptr) continue;
      for (int64_t r = 0; r < kLanes; ++r) dy_tile[k * kLanes + r] = dy[(row + r) * length + k];
    }
    Softmaxes<T, false>{{length * kLanes, kLanes, kLanes}}.Run(
        task.log, tile.data(), dy != nullptr ? dy_tile.data() : nullptr, tile.data(), 0);
    for (int64_t k = 0; k < length; ++k) {
      for (int64_t r = 0; r < kLanes; ++r) y[(row + r) * length + k] = tile[k * kLanes + r];
    }
  }
  for (; row < task.count; ++row) {
    Softmaxes<T, true>{{length, kLanes, 0}}.Run(task.log, x, dy, y, row * length);
  }
}

SoftmaxLoop PickSoftmax(DType dtype) {
  return dtype == DType::kF32 ? SoftmaxFor<float> : SoftmaxFor<double>;
}

}  // namespace oarlock::internal::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::native {

HWY_EXPORT(PickSoftmax);

SoftmaxLoop SimdSoftmax(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickSoftmax)(dtype); }

}  // namespace oarlock::internal::native
#endif
