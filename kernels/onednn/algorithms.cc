#include "oarlock/kernels/onednn/algorithms.h"

#include <algorithm>
#include <cmath>

namespace oarlock::onednn::internal {

Algorithm AlgorithmFor(const Unary& function) {
  using enum UnaryKind;
  using enum dnnl::algorithm;
  const auto exact = [&](dnnl::algorithm id) {
    return Algorithm{id, static_cast<float>(function.alpha), static_cast<float>(function.beta)};
  };
  const auto within = [&](const ValueRange& range, dnnl::algorithm id) {
    Algorithm algorithm = exact(id);
    algorithm.range = range;
    return algorithm;
  };
  // oneDNN's exponential is 0 below -87, and infinite for a NaN.
  constexpr float kLeastExponent = -80;
  switch (function.kind) {
    case kRelu:
      return within(kFinite, eltwise_relu);
    case kLeakyRelu:
      return static_cast<float>(function.alpha) == 0 ? within(kFinite, eltwise_relu)
                                                     : exact(eltwise_relu);
    case kElu:  // It subtracts 1 from the exponential, which cancels near zero.
      return within({.tiniest = 0x1p-12F}, eltwise_elu);
    case kGeluErf:  // These three cancel in the negative tail.
      return within({-4, kModest.high}, eltwise_gelu_erf);
    case kGeluTanh:
      return within({-4, 1e10F}, eltwise_gelu_tanh);
    case kMish:
      return within({-8, kModest.high}, eltwise_mish);
    case kSigmoid:
      return within({.low = kLeastExponent}, eltwise_logistic);
    case kHardSigmoid:
      return within(kModest, eltwise_hardsigmoid);
    case kSwish:
      return within(ValueRange::UpTo(-kLeastExponent / std::max(std::abs(function.alpha), 1.0)),
                    eltwise_swish);
    case kHardSwish:
      return within(kModest, eltwise_hardswish);
    case kTanh:
      return exact(eltwise_tanh);
    case kExp:
      return within({kLeastExponent, 88}, eltwise_exp);
    case kLog:
      return {.refusal = "oneDNN's log is negative just above 1"};
    case kSqrt:
      return exact(eltwise_sqrt);
    case kAbs:
      return exact(eltwise_abs);
    case kRound:
      return exact(eltwise_round);
    case kClip:
      return within(kFinite, eltwise_clip_v2);
    case kLinear:
      return exact(eltwise_linear);
    case kSoftplus:
      return {.refusal = "oneDNN's softplus is 1% off at -10, and negative at -20"};
    default:
      return {.refusal = "oneDNN has no such function"};
  }
}

Algorithm AlgorithmFor(BinaryKind kind) {
  using enum BinaryKind;
  using enum dnnl::algorithm;
  switch (kind) {
    case kAdd:
      return {binary_add};
    case kSub:
      return {binary_sub};
    case kMul:
      return {binary_mul};
    case kDiv:
      return {binary_div};
    case kMin:
    case kMax:
      return {.id = kind == kMin ? binary_min : binary_max, .range = kNumbers};
    default:
      return {.refusal = "oneDNN has no such function"};
  }
}

}  // namespace oarlock::onednn::internal
