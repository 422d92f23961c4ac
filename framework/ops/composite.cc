#include "oarlock/framework/ops/composite.h"

namespace oarlock::internal {

TensorType Attention::Infer(const Inputs& in) {
  for (int i = 0; i < in.size(); ++i) {
    OARLOCK_ENFORCE(in[i].rank() >= 2 && in[i].rank() == in[0].rank(), "the inputs must have one rank, 2 or more");
  }
  const TensorType scores = Matmul::Infer(in[0], in[1]);
  OARLOCK_ENFORCE(in.size() == 3 || InferBroadcast(scores, in[3]) == scores, "the mask does not fit the scores, ", scores);
  return Matmul::Infer(scores, in[2]);
}

TensorType Chain::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(!post_ops.empty() && FirstOperand(post_ops, in.size()) == 1,
                  "it needs a post-op, and an input for each that is binary");
  CheckPostOps(post_ops, in[0], in, 1, /*int8=*/false);
  return in[0];
}

}  // namespace oarlock::internal
