// Implements the attributes and the shape inference of the tuned backend's fused ops.

#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock::internal::kernels::tuned {

TensorType Attention::Infer(const Inputs& in) const {
  for (int i = 0; i < in.size(); ++i) {
    OARLOCK_ENFORCE(in[i].rank() >= 2 && in[i].rank() == in[0].rank(),
                    "the inputs must have one rank, 2 or more");
  }
  OARLOCK_ENFORCE(group_size == 1 || (group_size > 1 && in[0].rank() > 2),
                  "groups need a positive size, and an axis of heads");
  const auto repeated = [&](TensorType type) {
    if (group_size == 1) return type;
    int64_t& heads = type.dims[type.rank() - 3];
    heads = NumElements({heads, group_size});
    return type;
  };
  const TensorType scores = Matmul::Infer(in[kQueries], repeated(in[kKeys]));
  OARLOCK_ENFORCE(in.size() <= kMask || InferBroadcast(scores, in[kMask]) == scores,
                  "the mask does not fit the scores, ", scores);
  return Matmul::Infer(scores, repeated(in[kValues]));
}

TensorType Rotary::Infer(const Inputs& in) {
  const TensorType& x = in[0];
  OARLOCK_ENFORCE(x.rank() > 0 && x.dims.back() % 2 == 0, "the last axis must have two halves");
  for (const int i : {1, 2}) {
    OARLOCK_ENFORCE(in[i].rank() == x.rank() && InferBroadcast(x, in[i]) == x &&
                        in[i].dims.back() == x.dims.back(),
                    "the cosines and sines do not fit x");
  }
  return x;
}

TensorType Requantize::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(Is8Bit(in[0].dtype) && Is8Bit(epilogue.output_dtype),
                  "x and the result must be u8 or i8");
  OARLOCK_ENFORCE(
      in.size() == 1 + CountOperands(epilogue.post_ops) && epilogue.weight_scales.empty(),
      "the inputs do not fit the post-ops");
  CheckPostOps(BindPostOps(epilogue.post_ops, 1), {DType::kF32, in[0].dims}, in, /*int8=*/true);
  return {epilogue.output_dtype, in[0].dims};
}

TensorType QuantizedMean::Infer(const TensorType& x) {
  OARLOCK_ENFORCE(Is8Bit(x.dtype) && x.rank() > 2, "x must be images of u8 or i8");
  return {DType::kF32, Concatenate(x.dims.Slice(0, 2), Dims::Filled(x.rank() - 2, 1))};
}

TensorType Chain::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(!post_ops.empty() && in.size() == 1 + CountOperands(post_ops),
                  "it needs a post-op, and an input for each that is binary");
  CheckPostOps(BindPostOps(post_ops, 1), in[0], in, /*int8=*/false);
  return in[0];
}

void ActivatedGroupNorm::Attributes(AttributeVisitor& v) {
  v("groups", norm.groups);
  v("epsilon", norm.epsilon);
  VisitEpilogue({post_ops}, v);
}

TensorType ActivatedGroupNorm::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(post_ops.size() == 1 && UnaryOf(post_ops[0].op), "it needs one activation");
  return norm.Infer(in);
}

void PrologueConv::Attributes(AttributeVisitor& v) {
  VisitEpilogue({pre_ops}, v, "pre_ops");
  conv.Attributes(v);
  v("more_parts", more_parts);
}

PrologueConv::Operands PrologueConv::OperandsAmong(int num_inputs) const {
  const int own = more_parts + CountOperands(pre_ops);
  Operands operands{OperandsOf(conv.epilogue.post_ops, num_inputs - own), {FusedOperands::kData}};
  const int next = operands.conv.base_inputs();
  for (int i = 0; i < more_parts; ++i) operands.parts.push_back(next + i);
  operands.pre_ops = BindPostOps(pre_ops, next + more_parts);
  operands.conv.post_ops = BindPostOps(conv.epilogue.post_ops, next + own);
  return operands;
}

TensorType PrologueConv::Infer(const Inputs& in) const {
  const int base_inputs =
      in.size() - more_parts - CountOperands(pre_ops) - CountOperands(conv.epilogue.post_ops);
  OARLOCK_ENFORCE(more_parts >= 0 && base_inputs >= 2,
                  "it needs x, weights, and an input for each further part and each binary op");
  const Operands operands = OperandsAmong(in.size());
  Inputs parts;
  for (const int part : operands.parts) parts.Add(in[part]);
  Inputs base;
  base.Add(Concat{1}.Infer(parts));
  for (int i = FusedOperands::kWeights; i < base_inputs; ++i) base.Add(in[i]);
  const TensorType result = Fused<Conv>{conv.base}.Infer(base);
  CheckPostOps(operands.pre_ops, base[0], in, /*int8=*/false);
  CheckPostOps(operands.conv.post_ops, result, in, /*int8=*/false);
  return result;
}

void DepthwiseBlock::Attributes(AttributeVisitor& v) {
  VisitEpilogue({between}, v, "between");
  depthwise.Attributes(v);
  VisitEpilogue({after}, v);
}

TensorType DepthwiseBlock::Infer(const Inputs& in) const {
  // Infers one of the two convolutions. Its bias is the input after its weights.
  const auto stage = [&](const Conv& conv, const std::vector<PostOp>& post_ops, const TensorType& x,
                         int weights) {
    OARLOCK_ENFORCE(CountOperands(post_ops) == 0, "only activations may follow its convolutions");
    Inputs own;
    for (const TensorType& type : {x, in[weights], in[weights + 1]}) own.Add(type);
    return Fused<Conv>{conv, {post_ops}}.Infer(own);
  };
  const TensorType wide = stage({}, between, in[kData], kPointwiseWeights);
  const TensorType result = stage(depthwise, after, wide, kDepthwiseWeights);
  const Dims& pointwise = in[kPointwiseWeights].dims;
  OARLOCK_ENFORCE(AllOnes(pointwise.Slice(2, pointwise.size())) &&
                      depthwise.groups == wide.dims[1] && result.dims[1] == wide.dims[1],
                  "it needs a 1 x 1 convolution and a depthwise one");
  return result;
}

}  // namespace oarlock::internal::kernels::tuned
