#include "oarlock/kernels/onednn/algorithms.h"

namespace oarlock::onednn::internal {

Algorithm AlgorithmFor(const Unary& function, const Options& options) {
  using enum UnaryKind;
  using enum dnnl::algorithm;
  const auto exact = [&](dnnl::algorithm id) {
    return Algorithm{id, static_cast<float>(function.alpha), static_cast<float>(function.beta)};
  };
  const auto lossy = [&](dnnl::algorithm id) {
    return options.strict_math ? Algorithm{.refusal = kLosesNan} : exact(id);
  };
  switch (function.kind) {
    case kRelu:
      return lossy(eltwise_relu);
    case kLeakyRelu:
      return function.alpha == 0 ? lossy(eltwise_relu) : exact(eltwise_relu);
    case kElu:
      return lossy(eltwise_elu);
    case kGeluErf:
      return lossy(eltwise_gelu_erf);
    case kGeluTanh:
      return lossy(eltwise_gelu_tanh);
    case kSigmoid:
      return lossy(eltwise_logistic);
    case kHardSigmoid:
      return lossy(eltwise_hardsigmoid);
    case kSwish:
      return lossy(eltwise_swish);
    case kHardSwish:
      return lossy(eltwise_hardswish);
    case kMish:
      return lossy(eltwise_mish);
    case kTanh:
      return exact(eltwise_tanh);
    case kExp:
      return lossy(eltwise_exp);
    case kLog:
      return {.refusal = "oneDNN's log is negative just above 1"};
    case kSqrt:
      return exact(eltwise_sqrt);
    case kAbs:
      return exact(eltwise_abs);
    case kRound:
      return exact(eltwise_round);
    case kClip:
      return lossy(eltwise_clip_v2);
    case kLinear:
      return exact(eltwise_linear);
    case kSoftplus:
      return {.refusal = "oneDNN's softplus is 1% off at -10, and negative at -20"};
    default:
      return {.refusal = "oneDNN has no such function"};
  }
}

Algorithm AlgorithmFor(BinaryKind kind, const Options& options) {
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
      if (options.strict_math) return {.refusal = kLosesNan};
      return {kind == kMin ? binary_min : binary_max};
    default:
      return {.refusal = "oneDNN has no such function"};
  }
}

}  // namespace oarlock::onednn::internal
