// A RegisterEpilogue on vectors. Highway includes this once for each target.

#if defined(OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_INL_H_
#undef OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_INL_H_
#else
#define OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_INL_H_
#endif

#include "oarlock/kernels/common/simd/math_inl.h"
#include "oarlock/kernels/tuned/microkernels.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

using namespace kernels::HWY_NAMESPACE;

using F = Simd<float>;
using Floats = F::V;

// The longer loops are not built for CPUs before AVX2.
inline constexpr bool kHasFma = HWY_TARGET <= HWY_AVX2;

// What padding reads.
inline constexpr std::array<float, F::kLanes> kZeros = {};
inline constexpr int64_t kLineFloats = 16;  // In a line of the cache.

HWY_INLINE Floats Axpy(double factor, Floats x, Floats y) {
  return hn::MulAdd(F::Set(factor), x, y);
}

// Where a vector goes, and how many of its lanes count.
struct Place {
  int64_t offset;
  int64_t column;
  int64_t width;
};

// Applies all of the tail but its bias, and stores the result. `each(f)` calls `f(sum, place)` on
// every vector, so that a whole tile shares each branch.
template <class Each>
HWY_INLINE void Finish(const RegisterEpilogue& tail, float* y, const Each& each) {
  const auto add = [&](const float* other) OARLOCK_INLINE {
    if (other == nullptr) return;
    each([&](Floats& sum, Place at)
             OARLOCK_INLINE { sum = hn::Add(sum, F::Load(other + at.offset, at.width)); });
  };
  const Floats alpha = hn::Set(F::d, tail.alpha);
  const Floats beta = hn::Set(F::d, tail.beta);
  add(tail.before);
  if (tail.kind == RegisterEpilogue::Kind::kClip) {
    each([&](Floats& sum, Place) OARLOCK_INLINE { sum = F::Clamp(sum, alpha, beta); });
  } else if (tail.kind == RegisterEpilogue::Kind::kHardSwish) {
    each([&](Floats& sum, Place) OARLOCK_INLINE {
      sum = hn::Mul(sum, F::Clamp(hn::MulAdd(sum, alpha, beta), F::Set(0), F::Set(1)));
    });
  } else if (tail.kind != RegisterEpilogue::Kind::kNone) {
    each([&](Floats& sum, Place at) OARLOCK_INLINE {
      const Floats slope = tail.slopes ? F::Load(tail.slopes + at.column, at.width) : alpha;
      sum = hn::IfThenElse(hn::Lt(sum, F::Set(0)), hn::Mul(sum, slope), sum);
    });
  }
  if (tail.scale != 1 || tail.shift != 0) {
    each([&](Floats& sum, Place)
             OARLOCK_INLINE { sum = hn::MulAdd(sum, F::Set(tail.scale), F::Set(tail.shift)); });
  }
  add(tail.after);
  each([&](Floats& sum, Place at) OARLOCK_INLINE { F::Store(sum, y + at.offset, at.width); });
}

HWY_INLINE Floats Bias(const RegisterEpilogue& tail, int64_t column, int64_t width) {
  return tail.bias ? F::Load(tail.bias + column, width) : F::Set(0);
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
