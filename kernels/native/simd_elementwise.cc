#include "oarlock/kernels/native/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/native/simd_elementwise.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/native/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::native::HWY_NAMESPACE {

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
    return hn::Mul(x, S::Sigmoid(hn::Mul(x, alpha)));
  } else if constexpr (kind == kHardSwish) {
    return hn::Mul(x, hn::Clamp(hn::MulAdd(x, alpha, beta), zero, one));
  } else if constexpr (kind == kMish) {
    // tanh(log(1 + e)) is n / (n + 2).
    const V e = S::Exp(hn::Min(x, S::Set(30)));
    const V n = hn::Mul(e, hn::Add(e, S::Set(2)));
    return hn::Mul(x, hn::Div(n, hn::Add(n, S::Set(2))));
  } else if constexpr (kind == kSoftplus) {
    return hn::Add(hn::Max(x, zero), hn::Log1p(S::d, S::Exp(hn::Neg(hn::Abs(x)))));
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
  } else if constexpr (kind == kSin || kind == kCos) {
    return S::template SinOrCos<kind == kSin>(x);
  } else {
    static_assert(kind == kErf);
    return S::Erf(x);
  }
}

template <class T, UnaryKind kind>
HWY_NOINLINE void ActivateAll(const Unary& function, const T* x, T* y, int64_t count) {
  using S = Simd<T>;
  const auto alpha = S::Set(function.alpha);
  const auto beta = S::Set(function.beta);
  for (int64_t i = 0; i < count; i += S::kLanes) {
    const auto value = S::Load(x + i, count - i);
    S::Store(S::KeepNan(value, Activate<T, kind>(value, alpha, beta)), y + i, count - i);
  }
}

template <class T, size_t... kinds>
constexpr auto UnaryTable(std::index_sequence<kinds...>) {
  return std::array{&ActivateAll<T, static_cast<UnaryKind>(kinds)>...};
}

template <class T>
void UnaryFor(const Unary& function, const void* x, void* y, int64_t count) {
  static constexpr auto kLoops = UnaryTable<T>(std::make_index_sequence<kVectorisedKinds>());
  if (static_cast<size_t>(function.kind) >= kLoops.size()) {
    return ApplyRare(function.kind, static_cast<const T*>(x), static_cast<T*>(y), count);
  }
  kLoops[static_cast<size_t>(function.kind)](function, static_cast<const T*>(x), static_cast<T*>(y),
                                             count);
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
  return hn::IfThenElse(hn::Lt(a, S::Set(0)), hn::Mul(a, b), a);
}

template <class T, BinaryKind kind>
void CombineAll(const void* a_data, int64_t a_step, const void* b_data, int64_t b_step,
                void* y_data, int64_t count) {
  using S = Simd<T>;
  const T* a = static_cast<const T*>(a_data);
  const T* b = static_cast<const T*>(b_data);
  T* y = static_cast<T*>(y_data);
  const auto one_a = hn::Set(S::d, *a);
  const auto one_b = hn::Set(S::d, *b);
  for (int64_t i = 0; i < count; i += S::kLanes) {
    const int64_t left = count - i;
    S::Store(Combine<T, kind>(a_step != 0 ? S::Load(a + i, left) : one_a,
                              b_step != 0 ? S::Load(b + i, left) : one_b),
             y + i, left);
  }
}

template <class T>
BinaryLoop BinaryFor(BinaryKind kind) {
  using enum BinaryKind;
  static constexpr auto kLoops = std::to_array<BinaryLoop>(
      {CombineAll<T, kAdd>, CombineAll<T, kSub>, CombineAll<T, kMul>, CombineAll<T, kDiv>,
       CombineAll<T, kMin>, CombineAll<T, kMax>, nullptr, CombineAll<T, kPrelu>});
  return kLoops[static_cast<size_t>(kind)];
}

UnaryLoop PickUnary(DType dtype) {
  return dtype == DType::kF32 ? UnaryFor<float> : UnaryFor<double>;
}

BinaryLoop PickBinary(BinaryKind kind, DType dtype) {
  return dtype == DType::kF32 ? BinaryFor<float>(kind) : BinaryFor<double>(kind);
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace oarlock::internal::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::native {

HWY_EXPORT(PickUnary);
HWY_EXPORT(PickBinary);
HWY_EXPORT(TargetName);

UnaryLoop SimdUnary(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickUnary)(dtype); }

BinaryLoop SimdBinary(BinaryKind kind, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickBinary)(kind, dtype);
}

std::string SimdName() { return StrCat("highway:", HWY_DYNAMIC_DISPATCH(TargetName)()); }

}  // namespace oarlock::internal::native
#endif
