// Lists oneDNN's algorithm for each elementwise function, with the range in which it is accurate.

#include "oarlock/kernels/onednn/algorithms.h"

#include <algorithm>
#include <array>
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
  constexpr float kMinExponent = -80;
  switch (function.kind) {
    case kRelu:
      return within(kFinite, eltwise_relu);
    case kLeakyRelu:
      return static_cast<float>(function.alpha) == 0 ? within(kFinite, eltwise_relu)
                                                     : exact(eltwise_relu);
    // oneDNN subtracts 1 from the exponential, which cancels near zero.
    case kElu:
      return within({.tiniest = 0x1p-12F}, eltwise_elu);
    // oneDNN's two gelus and its mish lose their digits to cancellation at large negative inputs.
    case kGeluErf:
      return within({-3, kModerate.high}, eltwise_gelu_erf);
    case kGeluTanh:
      return within({-4, 1e10F}, eltwise_gelu_tanh);
    case kMish:
      return within({-8, kModerate.high}, eltwise_mish);
    case kSigmoid:
      return within({.low = kMinExponent}, eltwise_logistic);
    case kHardSigmoid:
      return within(kModerate, eltwise_hardsigmoid);
    case kSwish:
      return within(ValueRange::UpTo(-kMinExponent / std::max(std::abs(function.alpha), 1.0)),
                    eltwise_swish);
    case kHardSwish:
      return within(kModerate, eltwise_hardswish);
    case kTanh:
      return exact(eltwise_tanh);
    case kExp:
      return within({kMinExponent, 88}, eltwise_exp);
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
  // This table follows the order of BinaryKind.
  constexpr std::array kIds = {binary_add, binary_sub, binary_mul,
                               binary_div, binary_min, binary_max};
  if (kind > kMax) return {.refusal = "oneDNN has no such function"};
  const dnnl::algorithm id = kIds[static_cast<size_t>(kind)];
  // oneDNN's min and max do not propagate a NaN.
  return kind == kMin || kind == kMax ? Algorithm{.id = id, .range = kNotNan} : Algorithm{id};
}

}  // namespace oarlock::onednn::internal
