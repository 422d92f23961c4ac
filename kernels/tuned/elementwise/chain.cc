// The elementwise chain kernel applies several elementwise ops in one pass over memory. It treats
// the tensor as a flat array, and takes it in pieces that stay in the L1 cache from op to op.
//
//   parallel for each range of elements:
//     for each piece of 2048 elements:     (PostOpChain::Apply)
//       y[piece] = op 0 (x[piece], operand 0)
//       for each further op i:
//         y[piece] = op i (y[piece], operand i)
//
// Nothing is packed. x, y and the operands all get the same axis order, so a piece is the same
// range in every full-size tensor. Smaller operands are broadcast.
//
//   x        | piece 0 | piece 1 | piece 2 | ...
//   operand  | piece 0 | piece 1 | piece 2 | ...
//   y        | piece 0 | piece 1 | piece 2 | ...     (y may be x)

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

Prepared PrepareChain(const Chain& op, PrepareContext& p) {
  Geometry leader = p.input(0);
  for (const TensorDesc& input : p.inputs()) leader = Leader(leader, input);
  const TensorDesc result(p.output(0), DenseLike(leader));
  Prepared prepared(p);
  const PostOpChain chain(BindPostOps(op.post_ops, 1), result, p, prepared);
  return prepared.Want(0, result.layout)
      .Give(0, result.layout)
      .MayAlias(0, 0)
      .Implementation(SimdName())
      .Run([chain, grain = GrainFor(std::ssize(op.post_ops))](ExecutionContext& c) {
        auto* y = c.output(0).mutable_raw<float>();
        ParallelFor(c.output(0).size(), grain, [&](int64_t begin, int64_t end) {
          chain.Apply(c, c.input(0).raw(), begin, end, y + begin);
        });
      });
}

}  // namespace

void RegisterChain(Registry& registry) {
  registry.AddKernel<Chain>(kTunedBackend, "post_ops", {DType::kF32}, PrepareChain);
}

}  // namespace oarlock::internal::kernels::tuned
