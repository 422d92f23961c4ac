#include "oarlock/kernels/onednn/epilogue.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/ops/composite.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/limits.h"

namespace oarlock::onednn::internal {
namespace {

bool IsStridedTranspose(const Op& fused) {
  const auto strided = [](const auto* op) { return op != nullptr && !AllOnes(op->base.strides); };
  return strided(fused.TryAs<Fused<ConvTranspose>>()) ||
         strided(fused.TryAs<Int8<ConvTranspose>>());
}

// `operand` is the input that a binary post-op reads.
bool IsRightForEveryValue(const PostOp& post, int operand, const PrepareContext& p) {
  const std::optional<BinaryKind> kind = BinaryOf(post.op);
  if (!kind) return !AlgorithmFor(*UnaryOf(post.op)).range;
  // oneDNN's kernel for those reads past the end of the operand.
  if (IsStridedTranspose(p.op())) return false;
  if (kind == BinaryKind::kPrelu) {
    // One constant slope becomes a leaky relu.
    const Tensor* slopes = p.constant(operand);
    return slopes == nullptr || slopes->size() > 1 || *slopes->raw<float>() != 0;
  }
  // A reversed division goes by the reciprocal, which overflows for a denormal.
  return !AlgorithmFor(*kind).range && !(post.reversed && kind == BinaryKind::kDiv);
}

// Applies `rest` to the result of `head`, in place. Its operands are the inputs that `head` lacks.
Prepared WithSecondPass(Contract head, const Chain& rest, const PrepareContext& p) {
  const int first = static_cast<int>(head.inputs.size());
  const TensorDesc result(p.output(0), head.outputs[0]);
  Problem problem{rest, {result}, {Tensor()}, {result.type()}};
  for (int i = first; i < p.num_inputs(); ++i) {
    problem.inputs.emplace_back(p.input(i).type(), DenseLike(result, p.input(i).dims));
    problem.constants.emplace_back();
  }
  Resolution second = Resolve(p.registry(), p.options(), problem);
  if (second.kernel == nullptr || !Equivalent(result, second.contract.inputs[0]))
    return Decline("no kernel applies the post-ops that oneDNN gets wrong");

  head.inputs.insert(head.inputs.end(), second.contract.inputs.begin() + 1,
                     second.contract.inputs.end());
  head.packings.resize(p.num_inputs());
  head.implementation += StrCat(", then ", second.contract.implementation);
  head.run = [primitive = std::move(head.run), pass = std::move(second.contract.run),
              op = problem.op, first](ExecutionContext& c) {
    // The context's state holds both frames, since the primitive has a state of its own.
    auto& [inner, outer] = c.State([&] { return std::pair(c.frame(), KernelFrame{.op = &op}); });
    inner.inputs = c.frame().inputs;
    inner.outputs = outer.outputs = outer.inputs = c.frame().outputs;
    inner.scratch = c.scratch();
    outer.inputs.insert(outer.inputs.end(), inner.inputs.begin() + first, inner.inputs.end());
    ExecutionContext first_pass(inner);
    primitive(first_pass);
    ExecutionContext second_pass(outer);
    pass(second_pass);
  };
  return Prepared(std::move(head));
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

  const std::vector<PostOp>& post_ops = epilogue.post_ops;
  int inputs = FirstOperand(post_ops, p.num_inputs());
  auto split = post_ops.begin();
  for (; split != post_ops.end() && IsRightForEveryValue(*split, inputs, p); ++split) {
    if (BinaryOf(split->op)) ++inputs;
  }
  if (split == post_ops.end()) return prepare(epilogue, p);

  Epilogue share = epilogue;
  share.post_ops.assign(post_ops.begin(), split);
  Problem problem = p.problem();
  problem.inputs.resize(inputs);
  problem.constants.resize(inputs);
  PrepareContext context(problem, p.options(), p.registry());
  Prepared head = prepare(share, context);
  if (head.declined()) return head;
  return WithSecondPass(std::move(head.contract()), Chain{{split, post_ops.end()}}, p);
}

}  // namespace oarlock::onednn::internal
