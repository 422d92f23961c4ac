// Holds what the tuned microkernels share, above all the vector code of a RegisterEpilogue. Highway
// includes this file once for each target, which is why its include guard toggles.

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

// A panel is at most this many vectors wide, because a tile of its sums must fit the vector
// registers, of which AVX-512 has 32 and the other targets 16.
inline constexpr int kMaxVectors = F::kLanes == 16 ? 4 : 2;

// The depthwise and two-dimensional Winograd microkernels are large, and are compiled only for AVX2
// and later.
inline constexpr bool kHasFma = HWY_TARGET <= HWY_AVX2;

// A load from the padding is redirected to this vector of zeros.
inline constexpr std::array<float, F::kLanes> kZeros = {};
// A cache line holds this many floats.
inline constexpr int64_t kLineFloats = 16;

// Returns factor * x + y.
HWY_INLINE Floats Axpy(double factor, Floats x, Floats y) {
  return hn::MulAdd(F::Set(factor), x, y);
}

// Says where a vector of sums goes: its offset in the result, its first column, and how many of its
// lanes are valid. A width beyond the vector's means all of them.
struct Slot {
  int64_t offset;
  int64_t column;
  int64_t width;
};

// Applies the epilogue, except for the bias, and stores the result. `each(f)` must call `f(sum,
// slot)` on every vector of the register tile, so that each branch here is taken once for the whole
// tile.
template <class Each>
HWY_INLINE void ApplyAndStore(const RegisterEpilogue& epilogue, float* y, const Each& each) {
  const auto add = [&](const float* other) OARLOCK_INLINE {
    if (other == nullptr) return;
    each([&](Floats& sum, Slot at)
             OARLOCK_INLINE { sum = hn::Add(sum, F::Load(other + at.offset, at.width)); });
  };
  const Floats alpha = hn::Set(F::d, epilogue.alpha);
  const Floats beta = hn::Set(F::d, epilogue.beta);
  add(epilogue.before);
  if (epilogue.kind == RegisterEpilogue::Kind::kClip) {
    each([&](Floats& sum, Slot) OARLOCK_INLINE { sum = F::Clamp(sum, alpha, beta); });
  } else if (epilogue.kind == RegisterEpilogue::Kind::kHardSwish) {
    each([&](Floats& sum, Slot) OARLOCK_INLINE {
      sum = hn::Mul(sum, F::Clamp(hn::MulAdd(sum, alpha, beta), F::Set(0), F::Set(1)));
    });
  } else if (epilogue.kind != RegisterEpilogue::Kind::kNone) {
    each([&](Floats& sum, Slot at) OARLOCK_INLINE {
      const Floats slope = epilogue.slopes ? F::Load(epilogue.slopes + at.column, at.width) : alpha;
      sum = hn::IfThenElse(hn::Lt(sum, F::Set(0)), hn::Mul(sum, slope), sum);
    });
  }
  if (epilogue.scale != 1 || epilogue.shift != 0) {
    each([&](Floats& sum, Slot) OARLOCK_INLINE {
      sum = hn::MulAdd(sum, F::Set(epilogue.scale), F::Set(epilogue.shift));
    });
  }
  add(epilogue.after);
  each([&](Floats& sum, Slot at) OARLOCK_INLINE { F::Store(sum, y + at.offset, at.width); });
}

// Returns the initial value of a vector of sums: the bias, or zero if there is none.
HWY_INLINE Floats Bias(const RegisterEpilogue& epilogue, int64_t column, int64_t width) {
  return epilogue.bias ? F::Load(epilogue.bias + column, width) : F::Set(0);
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
