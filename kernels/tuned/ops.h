// Defines the fused ops that only this backend's patterns create. They are not public, and may
// change.

#ifndef OARLOCK_KERNELS_TUNED_OPS_H_
#define OARLOCK_KERNELS_TUNED_OPS_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/framework/ops/nn/group_norm.h"

namespace oarlock::internal::kernels::tuned {

// Returns whether the window is 3 x 3 with no stride or dilation, as F(m x m, 3x3) requires.
inline bool SuitsWinograd(const Window& w) {
  return w.kernel == Dims{3, 3} && AllOnes(w.strides) && AllOnes(w.dilations);
}

// Computes softmax(scale * queries x keys + mask) x values, with the softmax on the last axis. The
// keys come transposed, as a matmul takes them. The mask is optional, and broadcasts to the scores.
struct Attention {
  static constexpr std::string_view kName = "fused_attention";
  static constexpr Arity kArity = {3, 4};
  enum Operand : uint8_t { kQueries, kKeys, kValues, kMask };

  double scale = 1;
  // So many consecutive heads of the queries share one head of the keys and the values. The heads
  // are on the third axis from the end.
  int64_t group_size = 1;
  // If it is set, a NaN from the softmax becomes 0. That is what PyTorch gives a query without
  // keys.
  bool zeroes_nan = false;

  void Attributes(AttributeVisitor& v) {
    v("scale", scale);
    v("group_size", group_size);
    v("zeroes_nan", zeroes_nan);
  }
  TensorType Infer(const Inputs& in) const;
};

// Replaces each NaN by 0.
struct ZeroNan {
  static constexpr std::string_view kName = "fused_zero_nan";
  static TensorType Infer(const TensorType& x) { return x; }
};

// A rotary position embedding. Where (a, b) are the halves of x's last axis, it computes x * cos +
// (-b, a) * sin. The inputs are x, cos and sin. The last two broadcast to x, but not on the last
// axis.
struct Rotary {
  static constexpr std::string_view kName = "fused_rotary";
  static constexpr Arity kArity = {3, 3};
  static TensorType Infer(const Inputs& in);
};

// Applies elementwise post-ops to input 0 in one pass over memory. The other inputs are their
// operands.
struct Chain {
  static constexpr std::string_view kName = "fused_elementwise";
  static constexpr Arity kArity = {1, Arity::kAny};

  std::vector<PostOp> post_ops;

  void Attributes(AttributeVisitor& v) const { VisitEpilogue({post_ops}, v); }
  TensorType Infer(const Inputs& in) const;
};

// A group norm, and the one activation that follows it.
struct ActivatedGroupNorm {
  static constexpr std::string_view kName = "fused_group_norm";
  static constexpr Arity kArity = {3, 3};
  GroupNorm norm;
  std::vector<PostOp> post_ops;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

// Works like Chain on 8-bit data. It dequantizes input 0 with the epilogue's `input`, applies the
// post-ops, and quantizes the result.
struct Requantize {
  static constexpr std::string_view kName = "fused_requantize";
  static constexpr Arity kArity = {1, Arity::kAny};

  Epilogue epilogue;
  // If it is set, every other input is input 0 again, as in x * sigmoid(x).
  bool reads_only_x = false;

  void Attributes(AttributeVisitor& v) {
    VisitEpilogue(epilogue, v);
    v("reads_only_x", reads_only_x);
  }
  TensorType Infer(const Inputs& in) const;
};

// Computes the global average pool of 8-bit data, in f32.
struct QuantizedMean {
  static constexpr std::string_view kName = "fused_quantized_mean";
  double scale = 1;
  int zero_point = 0;

  void Attributes(AttributeVisitor& v) {
    v("scale", scale);
    v("zero_point", zero_point);
  }
  static TensorType Infer(const TensorType& x);
};

// A convolution with a prologue: it concatenates 1 + `more_parts` inputs along the channels,
// applies the elementwise `pre_ops`, and convolves the result. The inputs are, in order:
//
//   first part, weights, [bias], further parts..., pre-ops' operands..., post-ops' operands...
struct PrologueConv {
  static constexpr std::string_view kName = "fused_input_conv";
  static constexpr Arity kArity = {2, Arity::kAny};
  std::vector<PostOp> pre_ops;
  Fused<Conv> conv;
  int more_parts = 0;

  // Names the inputs of this op.
  struct Operands {
    FusedOperands conv;
    // These inputs hold the channels of the data, in order.
    std::vector<int> parts;
    std::vector<BoundPostOp> pre_ops;
  };
  Operands OperandsAmong(int num_inputs) const;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

// A 1 x 1 convolution followed by a depthwise one, as in an inverted residual block. The
// activations in `between` follow the first, and those in `after` follow the second.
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
