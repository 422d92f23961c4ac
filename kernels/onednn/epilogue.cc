#include "oarlock/kernels/onednn/epilogue.h"

#include <algorithm>
#include <utility>
#include <vector>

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
  // oneDNN's kernel for those reads past the end of the operand.
  if (IsStridedTranspose(p.op())) return false;
  if (kind == BinaryKind::kPrelu) {
    // One constant slope becomes a leaky relu.
    const Tensor* slopes = p.constant(*post.input);
    return slopes == nullptr || slopes->size() > 1 || *slopes->raw<float>() != 0;
  }
  // A reversed division goes by the reciprocal, which overflows for a denormal.
  return !AlgorithmFor(*kind).range && !(post.reversed && kind == BinaryKind::kDiv);
}

// Extends the answer `head`, which knows only the op's first inputs, with a pass that applies
// `rest` to its result in place.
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
  if (const std::string refusal = FusionRefusal(p); !refusal.empty()) return Decline(refusal);

  // An 8-bit result leaves no room for a second pass. But its sums are of integers, and
  // FusionRefusal lets no post-op in that makes a NaN of numbers, so modest operands are enough.
  if (Is8Bit(epilogue.output_dtype)) {
    Prepared prepared = prepare(epilogue, p);
    for (int i = 2; i < p.num_inputs(); ++i) {
      if (p.input(i).dtype == DType::kF32) prepared.OnlyFor(i, kModest);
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
