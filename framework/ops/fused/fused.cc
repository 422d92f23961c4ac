// Implements the checks, type inference and operand lookup of fused ops.

#include "oarlock/framework/ops/fused/fused.h"

#include <algorithm>
#include <ranges>
#include <string>

namespace oarlock::internal {
namespace {

// Returns the result type of the base op, which must be in canonical form.
TensorType InferBase(const Op& base, const Inputs& in) {
  CheckArity(base, in.size());
  const auto* matmul = base.TryAs<Matmul>();
  OARLOCK_ENFORCE(matmul != nullptr ? !matmul->transpose_x && !matmul->transpose_y &&
                                          in[0].rank() >= 2 && in[0].rank() == in[1].rank()
                                    : !base.model().channels_last(),
                  "a fused op must be NCHW, or have operands of one rank and no transposes");
  return base.model().Infer(in)[0];
}

}  // namespace

std::optional<Unary> UnaryOf(const Op& op) {
  std::optional<Unary> function;
  ActivationOps::ForEach([&]<class T>() {
    if (op.name() == T::kName) function = op.As<T>().Function();
  });
  return function;
}

std::optional<BinaryKind> BinaryOf(const Op& op) {
  std::optional<BinaryKind> kind;
  BinaryOps::ForEach([&]<class T>() {
    if (op.name() == T::kName) kind = T::kKind;
  });
  return kind;
}

int CountOperands(const std::vector<PostOp>& post_ops) {
  return std::ranges::count_if(post_ops,
                               [](const PostOp& p) { return BinaryOf(p.op).has_value(); });
}

std::vector<BoundPostOp> BindPostOps(const std::vector<PostOp>& post_ops, int first_input) {
  std::vector<BoundPostOp> bound;
  bound.reserve(post_ops.size());
  for (const PostOp& post : post_ops)
    bound.push_back({post, BinaryOf(post.op) ? std::optional(first_input++) : std::nullopt});
  return bound;
}

FusedOperands OperandsOf(const std::vector<PostOp>& post_ops, int num_inputs) {
  constexpr int kBias = FusedOperands::kWeights + 1;
  const int base_inputs = num_inputs - CountOperands(post_ops);
  return {base_inputs > kBias ? std::optional(kBias) : std::nullopt,
          BindPostOps(post_ops, base_inputs)};
}

void VisitEpilogue(const Epilogue& epilogue, AttributeVisitor& v, std::string_view name) {
  if (OpKey* key = v.key()) {
    key->Add(epilogue.post_ops.size());
    for (const PostOp& post : epilogue.post_ops) {
      const auto [scale, zero_point] = post.operand.value_or(Quantization());
      key->Add(KeyOf(post.op), post.reversed, post.operand.has_value(), scale, zero_point);
    }
    return key->Add(epilogue.input.scale, epilogue.input.zero_point, epilogue.weight_scales,
                    epilogue.output_dtype, epilogue.output.scale, epilogue.output.zero_point);
  }
  const auto names = std::views::transform(epilogue.post_ops, [](auto& p) { return p.op.name(); });
  std::string shown = Join(names, ",");
  v(name, shown);
  OARLOCK_ENFORCE(shown == Join(names, ","), name, " cannot be set by name");
}

void CheckPostOps(const std::vector<BoundPostOp>& post_ops, const TensorType& result,
                  const Inputs& in, bool int8) {
  for (const BoundPostOp& post : post_ops) {
    if (UnaryOf(post.op)) continue;
    OARLOCK_ENFORCE(post.input, post.op.name(), " cannot be a post-op");
    const TensorType& operand = in[*post.input];
    OARLOCK_ENFORCE(
        post.operand ? int8 && Is8Bit(operand.dtype) && operand.dims == result.dims
                     : operand.rank() == result.rank() && InferBroadcast(result, operand) == result,
        "the operand of ", post.op.name(), ", ", operand, ", does not fit the result, ", result);
  }
}

TensorType InferFused(const Op& base, const Epilogue& epilogue, bool int8, const Inputs& in) {
  OARLOCK_ENFORCE(!int8 || (Is8Bit(in[0].dtype) && in[1].dtype == DType::kI8),
                  "x must be u8 or i8, and the weights i8");
  const int base_inputs = in.size() - CountOperands(epilogue.post_ops);
  // The base op knows no quantized dtypes, so it is shown 8-bit data and weights as f32.
  Inputs own;
  for (int i = 0; i < base_inputs; ++i)
    own.Add({int8 && i <= FusedOperands::kWeights ? DType::kF32 : in[i].dtype, in[i].dims});
  const TensorType result = InferBase(base, own);
  CheckPostOps(BindPostOps(epilogue.post_ops, base_inputs), result, in, int8);
  if (!int8) return result;
  const int64_t channels = base.TryAs<Matmul>() != nullptr ? result.dims.back() : result.dims[1];
  const int64_t scales = std::ssize(epilogue.weight_scales);
  OARLOCK_ENFORCE(scales == 1 || scales == channels, "the weights need 1 or ", channels,
                  " scales, not ", scales);
  OARLOCK_ENFORCE(epilogue.output_dtype == DType::kF32 || Is8Bit(epilogue.output_dtype),
                  "the result must be f32, u8 or i8");
  return {epilogue.output_dtype, result.dims};
}

}  // namespace oarlock::internal
