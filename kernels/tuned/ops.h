// Ops that only patterns make. They are not public, and may change.

#ifndef OARLOCK_KERNELS_TUNED_OPS_H_
#define OARLOCK_KERNELS_TUNED_OPS_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/ops/fused/fused.h"

namespace oarlock::internal::kernels::tuned {

inline bool SuitsWinograd(const Window& w) {
  return w.kernel == Dims{3, 3} && AllOnes(w.strides) && AllOnes(w.dilations);
}

// softmax(scale * queries x keys + mask) x values, with the softmax on the last axis. The keys come
// transposed, as a matmul takes them. The mask is optional, and broadcasts to the scores.
struct Attention {
  static constexpr std::string_view kName = "fused_attention";
  static constexpr Arity kArity = {3, 4};
  enum Operand : uint8_t { kQueries, kKeys, kValues, kMask };

  double scale = 1;

  void Attributes(AttributeVisitor& v) { v("scale", scale); }
  static TensorType Infer(const Inputs& in);
};

// Post-ops on input 0, in one pass over memory. Their operands are the other inputs.
struct Chain {
  static constexpr std::string_view kName = "fused_elementwise";
  static constexpr Arity kArity = {1, Arity::kAny};

  std::vector<PostOp> post_ops;

  void Attributes(AttributeVisitor& v) const { VisitEpilogue({post_ops}, v); }
  TensorType Infer(const Inputs& in) const;
};

// A convolution of what `pre_ops` make of x. With `more_parts`, x is input 0 and so many others,
// joined along the channels. After the weights and the bias come those others, the operands of
// `pre_ops`, and those of the post-ops.
struct PrologueConv {
  static constexpr std::string_view kName = "fused_input_conv";
  static constexpr Arity kArity = {2, Arity::kAny};
  std::vector<PostOp> pre_ops;
  Fused<Conv> conv;
  int more_parts = 0;

  // Names the inputs of this op.
  struct Operands {
    FusedOperands conv;
    std::vector<int> parts;  // These hold the channels of x, in order.
    std::vector<BoundPostOp> pre_ops;
  };
  Operands OperandsAmong(int num_inputs) const;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

// A 1 x 1 convolution and then a depthwise one, each followed by activations. Takes x, and then the
// weights and the bias of each.
struct DepthwiseBlock {
  static constexpr std::string_view kName = "fused_depthwise_block";
  static constexpr Arity kArity = {5, 5};
  enum Operand : uint8_t {
    kData,
    kPointwiseWeights,
    kPointwiseBias,
    kDepthwiseWeights,
    kDepthwiseBias
  };

  std::vector<PostOp> between;
  Conv depthwise;
  std::vector<PostOp> after;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_OPS_H_
