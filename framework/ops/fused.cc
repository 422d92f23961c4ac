#include "oarlock/framework/ops/fused.h"

#include <algorithm>
#include <string>

namespace oarlock::internal {
namespace {

void AppendQuantization(std::string& key, const Quantization& q) {
  AppendKey(key, q.scale);
  AppendKey(key, q.zero_point);
}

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

int FirstOperand(const std::vector<PostOp>& post_ops, int inputs) {
  return inputs - static_cast<int>(std::ranges::count_if(
                      post_ops, [](const PostOp& p) { return BinaryOf(p.op).has_value(); }));
}

void VisitEpilogue(const Epilogue& epilogue, AttributeVisitor& v, std::string_view name) {
  if (std::string* key = v.key()) {
    AppendKey(*key, epilogue.post_ops.size());
    for (const PostOp& post : epilogue.post_ops) {
      AppendOpKey(*key, post.op);
      AppendKey(*key, post.reversed);
      AppendKey(*key, post.operand.has_value());
      AppendQuantization(*key, post.operand.value_or(Quantization()));
    }
    AppendQuantization(*key, epilogue.input);
    AppendKey(*key, epilogue.weight_scales);
    AppendKey(*key, epilogue.output_dtype);
    return AppendQuantization(*key, epilogue.output);
  }
  std::vector<std::string_view> names;
  names.reserve(epilogue.post_ops.size());
  for (const PostOp& post : epilogue.post_ops) names.push_back(post.op.name());
  std::string shown = Join(names, ",");
  v(name, shown);
  OARLOCK_ENFORCE(shown == Join(names, ","), name, " cannot be set by name");
}

void CheckPostOps(const std::vector<PostOp>& post_ops, const TensorType& result, const Inputs& in,
                  int next, bool int8) {
  for (const PostOp& post : post_ops) {
    if (UnaryOf(post.op)) continue;
    OARLOCK_ENFORCE(BinaryOf(post.op), post.op.name(), " cannot be a post-op");
    const TensorType& operand = in[next++];
    OARLOCK_ENFORCE(
        post.operand ? int8 && Is8Bit(operand.dtype) && operand.dims == result.dims
                     : operand.rank() == result.rank() && InferBroadcast(result, operand) == result,
        "the operand of ", post.op.name(), ", ", operand, ", does not fit the result, ", result);
  }
}

TensorType InferFused(const Op& base, const Epilogue& epilogue, bool int8, const Inputs& in) {
  OARLOCK_ENFORCE(!int8 || (Is8Bit(in[0].dtype) && in[1].dtype == DType::kI8),
                  "x must be u8 or i8, and the weights i8");
  const int next = FirstOperand(epilogue.post_ops, in.size());
  Inputs own;
  for (int i = 0; i < next; ++i) own.Add({int8 && i < 2 ? DType::kF32 : in[i].dtype, in[i].dims});
  const TensorType result = InferBase(base, own);

  CheckPostOps(epilogue.post_ops, result, in, next, int8);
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
