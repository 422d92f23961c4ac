// Decides which post-ops oneDNN gets, and runs the second pass for the others.

#include "oarlock/kernels/onednn/epilogue.h"

#include <algorithm>
#include <utility>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/limits.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::onednn::internal {
namespace {

bool IsStridedTranspose(const Op& fused) {
  const auto strided = [](const auto* op) { return op != nullptr && !AllOnes(op->base.strides); };
  return strided(fused.TryAs<Fused<ConvTranspose>>()) ||
         strided(fused.TryAs<Int8<ConvTranspose>>());
}

bool IsRightForEveryValue(const BoundPostOp& post, const PrepareContext& p) {
  const std::optional<BinaryKind> kind = BinaryOf(post.op);
  if (!kind) return !AlgorithmFor(*UnaryOf(post.op)).range;
  // oneDNN's strided transposed convolution reads past the end of a binary post-op's operand.
  if (IsStridedTranspose(p.op())) return false;
  if (kind == BinaryKind::kPrelu) {
    // A single constant slope becomes a leaky relu, which with a slope of zero is right only for
    // finite values.
    const Tensor* slopes = p.constant(*post.input);
    return slopes == nullptr || slopes->size() > 1 || *slopes->raw<float>() != 0;
  }
  // oneDNN could do a reversed division only by way of a reciprocal, which overflows for a
  // denormal.
  return !AlgorithmFor(*kind).range && !(post.reversed && kind == BinaryKind::kDiv);
}

// `head` is a kernel that was prepared for only the op's first inputs. This extends it to all of
// them, with a pass that applies `rest` to its result in place.
Prepared WithSecondPass(Prepared head, std::span<const BoundPostOp> rest, const PrepareContext& p) {
  Contract& contract = head.contract();
  const TensorDesc result(p.output(0), contract.outputs[0]);
  if (!Equivalent(result, DenseLike(result)))
    return Decline("no kernel applies the post-ops that oneDNN gets wrong");
  contract.inputs.resize(p.num_inputs());
  contract.packings.resize(p.num_inputs());
  const kernels::PostOpChain chain(rest, result, p, head);
  return head.Implementation(StrCat(contract.implementation, ", then ", kernels::SimdName()))
      .Run([primitive = contract.run, chain, grain = GrainFor(rest.size())](ExecutionContext& c) {
        primitive(c);
        ParallelFor(c.output(0).size(), grain, [&](int64_t begin, int64_t end) {
          chain.Apply(c, c.output(0).mutable_raw(), begin, end);
        });
      });
}

}  // namespace

Prepared PrepareWithEpilogue(const Epilogue& epilogue, PrepareContext& p,
                             FunctionRef<Prepared(const Epilogue&, PrepareContext&)> prepare) {
  Inputs in;
  for (int i = 0; i < p.num_inputs(); ++i) in.Add(p.input(i).type(), p.problem().constants[i]);
  if (const std::string why = FusionRefusal(p.op(), in); !why.empty()) return Decline(why);

  // An 8-bit result is already quantized, so it cannot have a second pass. It needs none: its sums
  // are of integers, and FusionRefusal admits no post-op that turns finite values into a NaN. So it
  // is enough to bound the f32 operands.
  if (Is8Bit(epilogue.output_dtype)) {
    Prepared prepared = prepare(epilogue, p);
    for (int i = kWeights + 1; i < p.num_inputs(); ++i) {
      if (p.input(i).dtype == DType::kF32) prepared.OnlyFor(i, kModerate);
    }
    return prepared;
  }

  const FusedOperands operands = OperandsOf(epilogue.post_ops, p.num_inputs());
  const auto split = std::ranges::find_if_not(
      operands.post_ops, [&](const BoundPostOp& post) { return IsRightForEveryValue(post, p); });
  if (split == operands.post_ops.end()) return prepare(epilogue, p);

  Epilogue share = epilogue;
  share.post_ops.assign(operands.post_ops.begin(), split);
  const int inputs = operands.base_inputs() + CountOperands(share.post_ops);
  Problem problem = p.problem();
  problem.inputs.resize(inputs);
  problem.constants.resize(inputs);
  PrepareContext context(problem, p.options(), p.registry());
  Prepared head = prepare(share, context);
  if (head.declined()) return head;
  return WithSecondPass(std::move(head), {split, operands.post_ops.end()}, p);
}

}  // namespace oarlock::onednn::internal
