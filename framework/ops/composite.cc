#include "oarlock/framework/ops/composite.h"
#include "oarlock/framework/ops/shape.h"

namespace oarlock::internal {

TensorType Attention::Infer(const Inputs& in) {
  for (int i = 0; i < in.size(); ++i) {
    OARLOCK_ENFORCE(in[i].rank() >= 2 && in[i].rank() == in[0].rank(),
                    "the inputs must have one rank, 2 or more");
  }
  const TensorType scores = Matmul::Infer(in[0], in[1]);
  OARLOCK_ENFORCE(in.size() == 3 || InferBroadcast(scores, in[3]) == scores,
                  "the mask does not fit the scores, ", scores);
  return Matmul::Infer(scores, in[2]);
}

TensorType Chain::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(!post_ops.empty() && FirstOperand(post_ops, in.size()) == 1,
                  "it needs a post-op, and an input for each that is binary");
  CheckPostOps(post_ops, in[0], in, 1, /*int8=*/false);
  return in[0];
}

void PrefixedConv::Attributes(AttributeVisitor& v) {
  VisitEpilogue({pre_ops}, v, "pre_ops");
  conv.Attributes(v);
  v("more_parts", more_parts);
}

TensorType PrefixedConv::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(more_parts >= 0 && SecondPart(in.size()) >= 2,
                  "it needs x, weights, and an input for each further part and each binary op");
  const int second = SecondPart(in.size());
  Inputs parts;
  parts.Add(in[0]);
  for (int i = 0; i < more_parts; ++i) parts.Add(in[second + i]);
  Inputs own;
  own.Add(Concat{1}.Infer(parts));
  for (int i = 1; i < in.size(); ++i) {
    if (i < second || i >= FirstOperand(conv.epilogue.post_ops, in.size())) own.Add(in[i]);
  }
  CheckPostOps(pre_ops, own[0], in, second + more_parts, /*int8=*/false);
  return conv.Infer(own);
}

void DepthwiseBlock::Attributes(AttributeVisitor& v) {
  VisitEpilogue({between}, v, "between");
  depthwise.Attributes(v);
  VisitEpilogue({after}, v);
}

TensorType DepthwiseBlock::Infer(const Inputs& in) const {
  const auto stage = [&](const Conv& conv, const std::vector<PostOp>& post_ops, const TensorType& x,
                         int weights) {
    OARLOCK_ENFORCE(FirstOperand(post_ops, 0) == 0, "only activations may follow its convolutions");
    Inputs own;
    for (const TensorType& type : {x, in[weights], in[weights + 1]}) own.Add(type);
    return Fused<Conv>{conv, {post_ops}}.Infer(own);
  };
  const TensorType wide = stage({}, between, in[0], 1);
  const TensorType result = stage(depthwise, after, wide, 3);
  OARLOCK_ENFORCE(NumElements(in[1].dims.Slice(2, in[1].rank())) == 1 &&
                      depthwise.groups == wide.dims[1] && result.dims[1] == wide.dims[1],
                  "it needs a 1 x 1 convolution and a depthwise one");
  return result;
}

}  // namespace oarlock::internal
