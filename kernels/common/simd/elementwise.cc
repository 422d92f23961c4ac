// The vector loops for activations and for binary arithmetic on floats.

#include "oarlock/kernels/common/simd/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/common/simd/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

// Computes one activation. ActivateAll restores any NaN that this loses.
template <class T, UnaryKind kind, class S = Simd<T>, class V = typename S::V>
HWY_INLINE V Activate(V x, V alpha, V beta) {
  using enum UnaryKind;
  const V zero = S::Set(0);
  const V one = S::Set(1);
  if constexpr (kind == kRelu) {
    return hn::Max(x, zero);
  } else if constexpr (kind == kLeakyRelu) {
    return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(x, alpha), x);
  } else if constexpr (kind == kElu) {
    const V below = hn::Expm1(S::d, hn::Clamp(x, S::Set(-80), zero));
    return hn::IfThenElse(hn::Lt(x, zero), hn::Mul(alpha, below), x);
  } else if constexpr (kind == kGeluErf) {
    return hn::Mul(hn::Mul(x, S::Set(0.5)), S::Erfc(hn::Mul(x, S::Set(-M_SQRT1_2))));
  } else if constexpr (kind == kGeluTanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel.
    const V cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), S::Set(0.044715), one));
    return hn::Mul(x, S::Sigmoid(hn::Mul(cubic, S::Set(M_SQRT2 * M_2_SQRTPI))));
  } else if constexpr (kind == kSigmoid) {
    return S::Sigmoid(x);
  } else if constexpr (kind == kHardSigmoid) {
    return hn::Clamp(hn::MulAdd(x, alpha, beta), zero, one);
  } else if constexpr (kind == kSwish) {
    return hn::Div(x, S::OnePlusExp(hn::Neg(alpha), x));
  } else if constexpr (kind == kHardSwish) {
    return hn::Mul(x, hn::Clamp(hn::MulAdd(x, alpha, beta), zero, one));
  } else if constexpr (kind == kMish) {
    // With e = exp(x) and n = e * (e + 2), tanh(log(1 + e)) equals n / (n + 2).
    const V e = S::Exp(hn::Min(x, S::Set(30)));
    const V n = hn::Mul(e, hn::Add(e, S::Set(2)));
    return hn::Mul(x, hn::Div(n, hn::Add(n, S::Set(2))));
  } else if constexpr (kind == kSoftplus) {
    // Beyond 100 the result is x to the last bit, and the product may have overflowed.
    const V scaled = hn::Mul(alpha, x);
    const V tail = hn::Log1p(S::d, S::Exp(hn::Neg(hn::Abs(scaled))));
    return hn::IfThenElse(hn::Gt(scaled, hn::Min(beta, S::Set(100))), x,
                          hn::Div(hn::Add(hn::Max(scaled, zero), tail), alpha));
  } else if constexpr (kind == kTanh) {
    return hn::Tanh(S::d, x);
  } else if constexpr (kind == kExp) {
    return S::Exp(x);
  } else if constexpr (kind == kLog) {
    return S::Log(x);
  } else if constexpr (kind == kSqrt) {
    return hn::Sqrt(x);
  } else if constexpr (kind == kAbs) {
    return hn::Abs(x);
  } else if constexpr (kind == kRound) {
    return hn::Round(x);
  } else if constexpr (kind == kClip) {
    return hn::Clamp(x, alpha, beta);
  } else if constexpr (kind == kLinear) {
    return hn::MulAdd(x, alpha, beta);
  } else if constexpr (kind == kFloor) {
    return hn::Floor(x);
  } else if constexpr (kind == kCeil) {
    return hn::Ceil(x);
  } else if constexpr (kind == kSign) {
    return hn::IfThenZeroElse(hn::Eq(x, zero), hn::CopySign(one, x));
  } else if constexpr (kind == kFakeQuantize) {
    // alpha is the scale and beta is the lowest of the 256 steps. x86's max turns a NaN into that
    // lowest step, and adding zero turns -0 into +0.
    const V steps = hn::Min(hn::Max(hn::Div(x, alpha), beta), hn::Add(beta, S::Set(255)));
    return hn::MulAdd(hn::Round(steps), alpha, zero);
  } else if constexpr (kind == kSin || kind == kCos) {
    return S::template SinOrCos<kind == kSin>(x);
  } else {
    static_assert(kind == kErf);
    return S::Erf(x);
  }
}

template <class T, UnaryKind kind>
HWY_NOINLINE void ActivateAll(const Unary& function, const T* x, T* y, int64_t count, int64_t rows,
                              int64_t stride) {
  using S = Simd<T>;
  const auto alpha = S::Set(function.alpha);
  const auto beta = S::Set(function.beta);
  for (; rows > 0; --rows, x += stride, y += stride) {
    S::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      const auto value = S::Load(x + i, width);
      const auto result = Activate<T, kind>(value, alpha, beta);
      // These kinds multiply or divide x itself, which already keeps a NaN. A fake quantize must
      // lose it, as a real one does.
      constexpr bool kProduct = kind == UnaryKind::kSwish || kind == UnaryKind::kGeluErf;
      S::Store(kProduct || kind == UnaryKind::kFakeQuantize ? result : S::KeepNan(value, result),
               y + i, width);
    });
  }
}

template <class T>
void ActivateRows(const Unary& function, const T* x, T* y, int64_t count, int64_t rows,
                  int64_t stride) {
  static constexpr auto kLoops = []<size_t... kinds>(std::index_sequence<kinds...>) {
    return std::array{&ActivateAll<T, static_cast<UnaryKind>(kinds)>...};
  }(std::make_index_sequence<kVectorisedKinds>());
  const auto kind = static_cast<size_t>(function.kind);
  if (kind < kLoops.size()) return kLoops[kind](function, x, y, count, rows, stride);
  for (; rows > 0; --rows, x += stride, y += stride)
    std::transform(x, x + count, y, ScalarFunction(function.kind));
}

template <class T>
void UnaryFor(const Unary& function, const void* x, void* y, int64_t count) {
  ActivateRows(function, static_cast<const T*>(x), static_cast<T*>(y), count, 1, 0);
}

void UnaryRows(const Unary& function, float* y, int64_t count, int64_t rows, int64_t stride) {
  ActivateRows(function, y, y, count, rows, stride);
}

template <class T, BinaryKind kind, class S = Simd<T>, class V = typename S::V>
HWY_INLINE V Combine(V a, V b) {
  using enum BinaryKind;
  if constexpr (kind == kAdd) return hn::Add(a, b);
  if constexpr (kind == kSub) return hn::Sub(a, b);
  if constexpr (kind == kMul) return hn::Mul(a, b);
  if constexpr (kind == kDiv) return hn::Div(a, b);
  if constexpr (kind == kMin) return S::KeepNan(a, hn::IfThenElse(hn::Lt(a, b), a, b));
  if constexpr (kind == kMax) return S::KeepNan(a, hn::IfThenElse(hn::Gt(a, b), a, b));
  // The only kind left is prelu.
  return hn::IfThenElse(hn::Lt(a, S::Set(0)), hn::Mul(a, b), a);
}

// An operand "runs" if it has an element for each of y's. Otherwise one element is broadcast along
// a row.
template <class T, BinaryKind kind, bool a_runs, bool b_runs>
HWY_INLINE void CombineRows(Operand a, Operand b, T* y, int64_t count, int64_t rows) {
  using S = Simd<T>;
  for (int64_t row = 0; row < rows; ++row, y += count) {
    const T* left = static_cast<const T*>(a.data) + row * a.stride;
    const T* right = static_cast<const T*>(b.data) + row * b.stride;
    const auto one_a = hn::Set(S::d, *left);
    const auto one_b = hn::Set(S::d, *right);
    S::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      S::Store(Combine<T, kind>(a_runs ? S::Load(left + i, width) : one_a,
                                b_runs ? S::Load(right + i, width) : one_b),
               y + i, width);
    });
  }
}

template <class T, BinaryKind kind>
void CombineAll(const Operand& a, const Operand& b, void* y, int64_t count, int64_t rows) {
  // Both steps are 0 only if the count is 1, and then the first case is right too.
  if (a.step == 0) return CombineRows<T, kind, false, true>(a, b, static_cast<T*>(y), count, rows);
  if (b.step == 0) return CombineRows<T, kind, true, false>(a, b, static_cast<T*>(y), count, rows);
  CombineRows<T, kind, true, true>(a, b, static_cast<T*>(y), count, rows);
}

template <class T>
BinaryRowsLoop BinaryFor(BinaryKind kind) {
  using enum BinaryKind;
  static constexpr auto kLoops = std::to_array<BinaryRowsLoop>(
      {CombineAll<T, kAdd>, CombineAll<T, kSub>, CombineAll<T, kMul>, CombineAll<T, kDiv>,
       CombineAll<T, kMin>, CombineAll<T, kMax>, nullptr, CombineAll<T, kPrelu>});
  return kLoops[static_cast<size_t>(kind)];
}

UnaryLoop PickUnary(DType dtype) {
  return dtype == DType::kF32 ? UnaryFor<float> : UnaryFor<double>;
}

BinaryRowsLoop PickBinary(BinaryKind kind, DType dtype) {
  return dtype == DType::kF32 ? BinaryFor<float>(kind) : BinaryFor<double>(kind);
}

UnaryRowsLoop PickUnaryRows() { return UnaryRows; }

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels {

HWY_EXPORT(PickUnary);
HWY_EXPORT(PickUnaryRows);
HWY_EXPORT(PickBinary);
HWY_EXPORT(TargetName);

UnaryLoop SimdUnary(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickUnary)(dtype); }

BinaryRowsLoop SimdBinary(BinaryKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickBinary)(kind, dtype);
}

UnaryRowsLoop SimdUnaryRows() { return HWY_DYNAMIC_DISPATCH(PickUnaryRows)(); }

std::string SimdName() { return StrCat("highway:", HWY_DYNAMIC_DISPATCH(TargetName)()); }

}  // namespace oarlock::internal::kernels
#endif
