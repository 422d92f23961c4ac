// A convolution or a matmul together with what follows it, in terms that no backend owns.
#ifndef OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_
#define OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_

#include <optional>
#include <vector>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/matmul.h"
#include "oarlock/framework/ops/nn/conv.h"

namespace oarlock {

// The real value is (integer - zero_point) * scale.
struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

struct PostOp {
  // An activation; or a binary op or prelu, whose other operand is the fused op's next input. That
  // has the result's rank, and broadcasts to it.
  Op op;
  // The running value is the right-hand operand.
  bool reversed = false;
  // If set, the other operand has 8 bits and the result's shape, and is dequantized first.
  std::optional<Quantization> operand;
};

struct Epilogue {
  std::vector<PostOp> post_ops;

  // The rest is for Int8 only. The weights have one scale, or one for each output channel.
  Quantization input;
  std::vector<float> weight_scales;
  // With an 8-bit dtype, the result is quantized by `output`.
  DType output_dtype = DType::kF32;
  Quantization output;
};

namespace internal {

std::optional<Unary> UnaryOf(const Op& op);
std::optional<BinaryKind> BinaryOf(const Op& op);

// A post-op together with the input of the fused op that holds its other operand, if it has one.
struct BoundPostOp : PostOp {
  std::optional<int> input;
};

// Counts the post-ops that have an operand of their own.
int CountOperands(const std::vector<PostOp>& post_ops);

// Gives the post-ops' operands the inputs from `first_input` on, in order.
std::vector<BoundPostOp> BindPostOps(const std::vector<PostOp>& post_ops, int first_input);

// Names the inputs of a fused op. They come in the order of these members.
struct FusedOperands {
  static constexpr int kData = 0;
  static constexpr int kWeights = 1;
  std::optional<int> bias;
  std::vector<BoundPostOp> post_ops;

  // The number of inputs that the op would have without its post-ops.
  int base_inputs() const { return bias.value_or(kWeights) + 1; }
};
FusedOperands OperandsOf(const std::vector<PostOp>& post_ops, int num_inputs);

void VisitEpilogue(const Epilogue& epilogue, AttributeVisitor& v,
                   std::string_view name = "post_ops");
// Throws unless each post-op can be applied to `result`.
void CheckPostOps(const std::vector<BoundPostOp>& post_ops, const TensorType& result,
                  const Inputs& in, bool int8);
TensorType InferFused(const Op& base, const Epilogue& epilogue, bool int8, const Inputs& in);

using FusibleOps = Family<Conv, ConvTranspose, Matmul>;

template <class Base, bool int8>
struct FusedOp {
  static constexpr bool kInt8 = int8;
  static constexpr std::string_view kName =
      std::is_same_v<Base, Conv>     ? (int8 ? "int8_conv" : "fused_conv")
      : std::is_same_v<Base, Matmul> ? (int8 ? "int8_matmul" : "fused_matmul")
      : int8                         ? "int8_conv_transpose"
                                     : "fused_conv_transpose";
  static constexpr Arity kArity = {2, Arity::kAny};
  Base base;  // In its canonical form: NCHW, or with operands of one rank and no transposes.
  Epilogue epilogue;

  void Attributes(AttributeVisitor& v) {
    base.Attributes(v);
    VisitEpilogue(epilogue, v);
  }
  TensorType Infer(const Inputs& in) const { return InferFused(base, epilogue, int8, in); }
};

}  // namespace internal

// Takes the inputs of Conv, ConvTranspose or Matmul, and then those of the post-ops.
template <class Base>
using Fused = internal::FusedOp<Base, false>;

// The same with u8 or s8 data and s8 weights. The bias and the post-ops are in f32.
template <class Base>
using Int8 = internal::FusedOp<Base, true>;

namespace internal {
using FusedOps = Family<Fused<Conv>, Fused<ConvTranspose>, Fused<Matmul>, Int8<Conv>,
                        Int8<ConvTranspose>, Int8<Matmul>>;
}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_
