// Merges a sum of convolutions and batch norms of one input into one convolution. Networks such as
// RepVGG and MobileOne are trained, and often exported, with such branches.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/ops/nn/filters.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/foldable.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

constexpr int kMostBranches = 16;

// A batch norm counts as a 1 x 1 convolution.
Window WindowOfBranch(const Match& m, Value branch) {
  const Dims& x = m.type(m["x"]).dims;
  if (const auto* conv = m.op(branch).TryAs<Conv>())
    return WindowOf(*conv, x, m.type(m.inputs(branch)[1]).dims);
  return ForwardWindow(DescribeWindow(x, Dims::Filled(x.size() - 2, 1), {}, {}, {}),
                       AutoPad::kNone);
}

// Returns the convolution with the most taps, if any branch is a convolution.
std::optional<Value> Widest(const Match& m) {
  std::optional<Value> widest;
  const auto taps = [&](Value v) { return NumElements(WindowOfBranch(m, v).kernel); };
  for (const Value branch : m.All("branch")) {
    if (m.op(branch).TryAs<Conv>() != nullptr && (!widest || taps(branch) > taps(*widest)))
      widest = branch;
  }
  return widest;
}

// Returns the tap of `outer` at which the taps of `inner` start, if they all lie on taps of
// `outer`.
std::optional<Dims> StartWithin(const Window& inner, const Window& outer) {
  if (inner.strides != outer.strides) return std::nullopt;
  Dims start;
  for (int axis = 0; axis < outer.rank(); ++axis) {
    const int64_t shift = outer.pads_begin[axis] - inner.pads_begin[axis];
    const int64_t dilation = outer.dilations[axis];
    start.push_back(shift / dilation);
    if (shift < 0 || shift % dilation != 0 ||
        start.back() + inner.kernel[axis] > outer.kernel[axis] ||
        (inner.kernel[axis] > 1 && inner.dilations[axis] != dilation))
      return std::nullopt;
  }
  return start;
}

std::string WhyNotMerged(const Match& m) {
  const std::optional<Value> widest = Widest(m);
  if (!widest) return "no branch is a convolution";
  for (const Value branch : m.All("branch")) {
    const auto* conv = m.op(branch).TryAs<Conv>();
    if (m.type(branch) != m.type(*widest) ||
        (conv != nullptr && conv->groups != m.op(*widest).As<Conv>().groups))
      return "the branches differ in their shapes or groups";
    if (!StartWithin(WindowOfBranch(m, branch), WindowOfBranch(m, *widest)))
      return "no branch's window holds all the others";
  }
  return "";
}

Value Merge(const Match& m, Rewriter& r) {
  const Value widest = Widest(m).value_or(Value());
  const std::vector<Value> sums = m.All("sum");
  SumFilters op;
  std::vector<Value> filters;
  std::optional<Value> bias;
  for (const Value branch : m.All("branch")) {
    const bool is_subtracted = std::ranges::any_of(sums, [&](Value sum) {
      return m.op(sum).TryAs<Sub>() != nullptr && m.inputs(sum)[1] == branch;
    });
    const auto with_sign = [&](Value v) { return is_subtracted ? r.Add(Scale{-1}, {v}) : v; };
    const std::vector<Value>& in = m.inputs(branch);
    const bool is_norm = m.op(branch).TryAs<BatchNorm>() != nullptr;
    const Value weights = is_norm ? GainOf(m, r, branch) : in[1];
    filters.insert(branch == widest ? filters.begin() : filters.end(), with_sign(weights));
    if (branch != widest) {
      const Dims start =
          StartWithin(WindowOfBranch(m, branch), WindowOfBranch(m, widest)).value_or(Dims());
      op.starts.insert(op.starts.end(), start.begin(), start.end());
    }
    if (in.size() == 2) continue;
    const Value shift =
        with_sign(is_norm ? r.Add(Sub{}, {in[2], r.Add(Mul{}, {in[3], weights})}) : in[2]);
    bias = bias ? r.Add(Add{}, {*bias, shift}) : shift;
  }
  std::vector<Value> inputs = {m["x"], r.Add(op, filters)};
  if (bias) inputs.push_back(*bias);
  return r.Add(m.op(widest), inputs);
}

}  // namespace

void RegisterBranchPatterns(Registry& registry) {
  const Term x = Term::Any("x");
  // Equal branches have been made one node, which the sum then reads twice.
  const auto is_new = [](const Match& m, Value v) {
    return std::ranges::count(m.All("branch"), v) == 0;
  };
  const Term branch = Term::Either(
      {Term::Of<Conv>({x}).Where(HasFoldableWeights).Where(is_new).As("branch"),
       Term::Of<BatchNorm>({x}).Where(HasFoldableStatistics).Where(is_new).As("branch")});
  const Term previous = Term::Previous();
  const Term more = Term::Either(
      {Term::Of<Add>({previous, branch}).AnyOrder(), Term::Of<Sub>({previous, branch}).As("sum")});
  registry.AddPattern({.name = "merge_branches",
                       .priority = kFoldPriority - 3,
                       .term = Term::Of<Add, Sub>({branch, branch})
                                   .As("sum")
                                   .Then(Term::Repeat(more, 0, kMostBranches)),
                       .refusal = WhyNotMerged,
                       .rewrite = Merge});
}

}  // namespace oarlock::internal
