// The vector loop for the gradients of the activations.

#include "oarlock/kernels/common/simd/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/simd/activation_grad.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/common/simd/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

// In the lambdas below, `s` is the value that the forward op saved: its output where SavesOutput
// says so, and otherwise its input. At a kink, the slope is that of the flat side if there is one,
// and otherwise that of the left side. The slope of abs at zero is zero.
template <class T>
void ActivationGradFor(const Unary& function, const void* saved_data, const void* dy_data,
                       void* dx_data, int64_t count) {
  using enum UnaryKind;
  using S = Simd<T>;
  using V = typename S::V;
  const T* saved = static_cast<const T*>(saved_data);
  const T* upstream = static_cast<const T*>(dy_data);
  T* dx = static_cast<T*>(dx_data);
  const V alpha = S::Set(function.alpha);
  const V beta = S::Set(function.beta);
  const V zero = S::Set(0);
  const V one = S::Set(1);
  const auto each = [&](const auto& gradient) OARLOCK_INLINE {
    for (int64_t i = 0; i < count; i += S::kLanes) {
      S::Store(gradient(S::Load(saved + i, count - i), S::Load(upstream + i, count - i)), dx + i,
               count - i);
    }
  };
  const auto times = [&](const auto& slope) OARLOCK_INLINE {
    each([&](V s, V dy) OARLOCK_INLINE { return dy * slope(s); });
  };
  // Returns `value` where s lies strictly between the bounds, and zero elsewhere.
  const auto within = [](V s, V low, V high, V value) OARLOCK_INLINE {
    return hn::IfThenZeroElse(hn::Or(hn::Le(s, low), hn::Ge(s, high)), value);
  };
  // Returns the derivative of x * sigmoid(u), where `rate` is x times the derivative of u.
  const auto gated = [&](V u, V rate) OARLOCK_INLINE {
    const V gate = S::Sigmoid(u);
    return gate * hn::MulAdd(rate, one - gate, one);
  };
  switch (function.kind) {
    case kRelu:
      return each([&](V s, V dy)
                      OARLOCK_INLINE { return hn::IfThenZeroElse(hn::Le(s, zero), dy); });
    case kClip:
      return each([&](V s, V dy) OARLOCK_INLINE { return within(s, alpha, beta, dy); });
    case kLeakyRelu:
      return times([&](V s) OARLOCK_INLINE { return hn::IfThenElse(hn::Gt(s, zero), one, alpha); });
    case kElu:
      return times([&](V s) OARLOCK_INLINE {
        return hn::IfThenElse(hn::Gt(s, zero), one, alpha * S::Exp(s));
      });
    case kGeluErf:
      return times([&](V s) OARLOCK_INLINE {
        const V density = S::Exp(s * s * S::Set(-0.5)) * S::Set(M_2_SQRTPI * M_SQRT1_2 / 2);
        return hn::MulAdd(s, density, S::Erfc(s * S::Set(-M_SQRT1_2)) * S::Set(0.5));
      });
    case kGeluTanh:
      return times([&](V s) OARLOCK_INLINE {
        // The slope is constant beyond 30, and the clamp keeps the cube from overflowing.
        s = S::Clamp(s, S::Set(-30), S::Set(30));
        const V linear = s * S::Set(M_SQRT2 * M_2_SQRTPI);
        const V cubic = linear * s * s * S::Set(0.044715);
        return gated(linear + cubic, hn::MulAdd(cubic, S::Set(3), linear));
      });
    case kSwish:
      return times([&](V s) OARLOCK_INLINE { return gated(alpha * s, alpha * s); });
    case kSigmoid:
      return times([&](V s) OARLOCK_INLINE { return s * (one - s); });
    case kHardSigmoid:
      return times([&](V s) OARLOCK_INLINE { return within(s * alpha + beta, zero, one, alpha); });
    case kHardSwish:
      return times([&](V s) OARLOCK_INLINE {
        const V inside = within(s, S::Set(-3), S::Set(3), hn::MulAdd(s, alpha + alpha, beta));
        return hn::IfThenElse(hn::Ge(s, S::Set(3)), one, inside);
      });
    case kMish:
      return times([&](V s) OARLOCK_INLINE {
        s = hn::Min(S::Set(20), s);
        const V e = S::Exp(s);
        const V n = e * (e + S::Set(2));
        const V inverse = one / (n + S::Set(2));
        return hn::MulAdd(s * e * (e + one) * inverse, S::Set(4), n) * inverse;
      });
    case kSoftplus:
      return times([&](V s) OARLOCK_INLINE {
        return hn::IfThenElse(hn::Gt(alpha * s, beta), one, S::Sigmoid(alpha * s));
      });
    case kTanh:
      return times([&](V s) OARLOCK_INLINE { return hn::NegMulAdd(s, s, one); });
    case kExp:
      return times([&](V s) OARLOCK_INLINE { return s; });
    case kLog:
      return each([&](V s, V dy) OARLOCK_INLINE { return dy / s; });
    case kSqrt:
      return each([&](V s, V dy) OARLOCK_INLINE { return dy / (s + s); });
    case kAbs:
      return times([&](V s) OARLOCK_INLINE {
        return hn::IfThenZeroElse(hn::Eq(s, zero), hn::CopySign(one, s));
      });
    case kErf:
      return times([&](V s) OARLOCK_INLINE { return S::Exp(hn::Neg(s * s)) * S::Set(M_2_SQRTPI); });
    case kSin:
      return times([&](V s) OARLOCK_INLINE { return S::template SinOrCos<false>(s); });
    case kCos:
      return times([&](V s) OARLOCK_INLINE { return hn::Neg(S::template SinOrCos<true>(s)); });
    default:
      for (int64_t i = 0; i < count; ++i)
        dx[i] = static_cast<T>(upstream[i] * ScalarDerivative(function.kind, saved[i]));
  }
}

ActivationGradLoop PickActivationGrad(DType dtype) {
  return dtype == DType::kF32 ? ActivationGradFor<float> : ActivationGradFor<double>;
}

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels {

HWY_EXPORT(PickActivationGrad);
ActivationGradLoop SimdActivationGrad(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(PickActivationGrad)(dtype);
}

}  // namespace oarlock::internal::kernels
#endif
