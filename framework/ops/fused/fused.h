// Fused ops: a convolution or a matmul together with the elementwise ops that follow it. The
// description is the same for every backend. docs/fusion.md says when they are made.

#ifndef OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_
#define OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_

#include <optional>
#include <vector>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/matmul.h"
#include "oarlock/framework/ops/nn/conv.h"

namespace oarlock {

// Maps 8-bit integers to real values: real = (integer - zero_point) * scale.
struct Quantization {
  float scale = 1;
  int zero_point = 0;
};

// One elementwise op that is applied to the result so far.
struct PostOp {
  // This is an activation, a binary op or prelu. The last two take their other operand from the
  // fused op's next unused input, which has the result's rank and broadcasts to its shape.
  Op op;
  // If set, the result so far is the right-hand operand instead of the left-hand one.
  bool reversed = false;
  // If set, the other operand has 8 bits and exactly the result's shape, and is dequantized with
  // these parameters first.
  std::optional<Quantization> operand;
};

// Everything that happens to the sums of a convolution or a matmul before they are stored.
struct Epilogue {
  std::vector<PostOp> post_ops;

  // The remaining fields apply only to Int8. `input` describes the data, and the weights have
  // either one scale or one for each output channel.
  Quantization input;
  std::vector<float> weight_scales;
  // If this is an 8-bit dtype, the result is quantized with the parameters in `output`.
  DType output_dtype = DType::kF32;
  Quantization output;
};

namespace internal {

// Returns the function that an activation computes, or nothing for any other op.
std::optional<Unary> UnaryOf(const Op& op);
// Returns the kind of a binary op or of prelu, or nothing for any other op.
std::optional<BinaryKind> BinaryOf(const Op& op);

// A post-op together with the input of the fused op that holds its other operand, if it has one.
struct BoundPostOp : PostOp {
  std::optional<int> input;
};

// Counts the post-ops that have an operand of their own.
int CountOperands(const std::vector<PostOp>& post_ops);

// Assigns consecutive inputs, starting at `first_input`, to the post-ops that have an operand.
std::vector<BoundPostOp> BindPostOps(const std::vector<PostOp>& post_ops, int first_input);

// Says which input of a fused op is which. The inputs come in the order of these members.
struct FusedOperands {
  static constexpr int kData = 0;
  static constexpr int kWeights = 1;
  std::optional<int> bias;
  std::vector<BoundPostOp> post_ops;

  // Returns the number of inputs that the op would have without its post-ops.
  int base_inputs() const { return bias.value_or(kWeights) + 1; }
};
// Works out what each input of a fused op with `num_inputs` inputs is.
FusedOperands OperandsOf(const std::vector<PostOp>& post_ops, int num_inputs);

// Lists an epilogue as an attribute. A cache key gets every field. Any other visitor sees only the
// names of the post-ops, under `name`, and may not change them.
void VisitEpilogue(const Epilogue& epilogue, AttributeVisitor& v,
                   std::string_view name = "post_ops");
// Throws unless each post-op can be applied to `result`.
void CheckPostOps(const std::vector<BoundPostOp>& post_ops, const TensorType& result,
                  const Inputs& in, bool int8);
// Checks the inputs of a fused op, and returns the type of its result.
TensorType InferFused(const Op& base, const Epilogue& epilogue, bool int8, const Inputs& in);

using FusibleOps = Family<Conv, ConvTranspose, Matmul>;

// The struct behind Fused and Int8.
template <class Base, bool int8>
struct FusedOp {
  static constexpr bool kInt8 = int8;
  static constexpr std::string_view kName =
      std::is_same_v<Base, Conv>     ? (int8 ? "int8_conv" : "fused_conv")
      : std::is_same_v<Base, Matmul> ? (int8 ? "int8_matmul" : "fused_matmul")
      : int8                         ? "int8_conv_transpose"
                                     : "fused_conv_transpose";
  static constexpr Arity kArity = {2, Arity::kAny};
  // The op must be in canonical form: a convolution is NCHW, and a matmul has operands of equal
  // rank and no transposes.
  Base base;
  Epilogue epilogue;

  void Attributes(AttributeVisitor& v) {
    base.Attributes(v);
    VisitEpilogue(epilogue, v);
  }
  TensorType Infer(const Inputs& in) const { return InferFused(base, epilogue, int8, in); }
};

}  // namespace internal

// Computes Conv, ConvTranspose or Matmul and then its post-ops. Takes the inputs of the base op,
// followed by the operands of the post-ops.
template <class Base>
using Fused = internal::FusedOp<Base, false>;

// Works like Fused, but with u8 or i8 data and i8 weights. The bias and the post-ops are in f32.
template <class Base>
using Int8 = internal::FusedOp<Base, true>;

namespace internal {
using FusedOps = Family<Fused<Conv>, Fused<ConvTranspose>, Fused<Matmul>, Int8<Conv>,
                        Int8<ConvTranspose>, Int8<Matmul>>;
}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_FUSED_FUSED_H_
