// Folds batch norms, scales and shifts into the weights and the bias of the op before them, and
// pads into the convolution after them. New weights are ops on the old ones, which constant folding
// then computes. So a constant that other ops share is never written.
#include <algorithm>
#include <cmath>
#include <optional>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/foldable.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

constexpr int kMostSteps = 8;

int ChannelAxis(const Match& m) {
  const Value head = m["head"];
  return m.op(head).TryAs<Matmul>() != nullptr ? m.type(head).rank() - 1 : 1;
}

bool IsPerChannel(const Match& m, Value value) {
  const Dims& dims = m.type(value).dims;
  const int axis = ChannelAxis(m);
  return NumElements(dims) == dims[axis] &&
         (dims[axis] == 1 || dims[axis] == m.type(m["head"]).dims[axis]) &&
         HasSafeFactors(m, value);
}

// Folds ops, one after another, into the weights and the bias of the op that is labelled "head".
class Folding {
 public:
  Folding(const Match& m, Rewriter& r)
      : m_(m), r_(r), head_(m["head"]), op_(m.op(head_)), weights_(m.inputs(head_)[1]) {
    if (m.inputs(head_).size() == 3) bias_ = m.inputs(head_)[2];
  }

  void Apply(Value step, Value previous) {
    const Op& op = m_.op(step);
    const std::vector<Value>& in = m_.inputs(step);
    if (op.TryAs<BatchNorm>() != nullptr) {
      Shift(Sub{}, in[3]);
      Multiply(Mul{}, GainOf(m_, r_, step));
      return Shift(Add{}, in[2]);
    }
    if (const auto* scale = op.TryAs<Scale>()) {
      const Scale factor{.scale = scale->scale};
      weights_ = r_.Add(factor, {weights_});
      if (bias_) bias_ = r_.Add(factor, {*bias_});
      return;
    }
    const Value operand = r_.Add(Reshape{{-1}}, {in[in[0] == previous ? 1 : 0]});
    const bool shifts = op.TryAs<Add>() != nullptr || op.TryAs<Sub>() != nullptr;
    shifts ? Shift(op, operand) : Multiply(op, operand);
  }

  Value Finish() {
    std::vector<Value> inputs = {m_.inputs(head_)[0], weights_};
    if (!bias_) return r_.Add(op_, inputs);
    if (op_.TryAs<Matmul>() != nullptr) return r_.Add(Add{}, {r_.Add(op_, inputs), *bias_});
    const int64_t channels = m_.type(head_).dims[1];
    if (m_.type(*bias_).dims[0] != channels)
      bias_ = r_.Add(Pad{{0, channels - 1}, PadMode::kEdge}, {*bias_});
    return r_.Add(op_, {inputs[0], weights_, *bias_});
  }

 private:
  void Shift(const Op& op, Value vector) {
    bias_ = bias_ ? r_.Add(op, {*bias_, vector})
                  : r_.Add(Scale{op.TryAs<Sub>() != nullptr ? -1.0 : 1.0}, {vector});
  }

  void Multiply(const Op& op, Value vector) {
    if (bias_) bias_ = r_.Add(op, {*bias_, vector});
    const Dims& w = m_.type(m_.inputs(head_)[1]).dims;
    const auto* transposed = op_.TryAs<ConvTranspose>();
    if (transposed == nullptr || m_.type(vector).dims[0] == 1) {
      weights_ =
          r_.Add(op.With({{"axis", op_.TryAs<Matmul>() != nullptr ? -1 : 0}}), {weights_, vector});
      return;
    }
    // In a conv-transpose's weights, the output channels are split between the groups and axis 1.
    const int64_t groups = transposed->groups;
    const Value grouped = r_.Add(Reshape{{groups, w[0] / groups, w[1], -1}}, {weights_});
    weights_ =
        r_.Add(Reshape{w}, {r_.Add(op, {grouped, r_.Add(Reshape{{groups, 1, -1, 1}}, {vector})})});
  }

  const Match& m_;
  Rewriter& r_;
  Value head_;
  const Op& op_;
  Value weights_;
  std::optional<Value> bias_;
};

Value FoldSteps(const Match& m, Rewriter& r) {
  Folding folding(m, r);
  Value previous = m["head"];
  for (const Value step : m.All("step")) folding.Apply(step, std::exchange(previous, step));
  return folding.Finish();
}

bool IsFoldableNorm(const Match& m, Value norm) {
  return ChannelAxis(m) == 1 && HasFoldableStatistics(m, norm);
}

void AddScalePatterns(Registry& registry) {
  const Term previous = Term::Previous();
  const Term vector = Term::Any().Where(IsPerChannel);
  const Term divisor = vector.Where(
      [](const Match& m, Value v) { return std::ranges::count(ValuesOf(m, v), 0.0) == 0; });
  const Term scaling = Term::Either({
      Term::Of<Mul>({previous, vector}).AnyOrder().As("step"),
      Term::Of<Div>({previous, divisor}).As("step"),
      Term::Of<Scale>().As("step").Where([](const Match& m, Value v) {
        return m.op(v).As<Scale>().bias == 0 && IsSafeFactor(m.op(v).As<Scale>().scale);
      }),
  });
  const Term shift = Term::Either({Term::Of<Add>({previous, vector}).AnyOrder().As("step"),
                                   Term::Of<Sub>({previous, vector}).As("step")});
  const Term affine = Term::Either({scaling, shift});
  const auto head = [](const Term& ops) { return ops.As("head").Where(HasFoldableWeights); };
  const Term norm =
      Term::Of<BatchNorm>({previous})
          .As("step")
          .Where(IsFoldableNorm, "its statistics are not constant, finite and along the channels");

  registry.AddPattern({.name = "fold_batch_norm",
                       .priority = kFoldPriority,
                       .term = head(Term::Of<Conv, ConvTranspose, Matmul>())
                                   .Then(Term::Repeat(affine, 0, kMostSteps))
                                   .Then(norm),
                       .rewrite = FoldSteps});
  // Folding a shift into the bias does not touch the weights, so those may be int8 or not constant.
  const Term unbiased = Term::Of<Conv, ConvTranspose>().As("head").Where(
      [](const Match& m, Value v) { return m.inputs(v).size() == 2 && IsFloat(m.type(v).dtype); });
  // A matmul has no bias of its own, so only its scales fold.
  registry.AddPattern(
      {.name = "fold_scales",
       .priority = kFoldPriority,
       .term = Term::Either(
           {head(Term::Of<Conv, ConvTranspose>()).Then(Term::Repeat(affine, 1, kMostSteps)),
            unbiased.Then(shift),
            head(Term::Of<Matmul>()).Then(Term::Repeat(affine, 0, kMostSteps)).Then(scaling)}),
       .rewrite = FoldSteps});
}

// Returns the pad's amounts on the axes of the convolution's input: all the starts, and then all
// the ends.
std::vector<int64_t> PadsBeforeConv(const Match& m) {
  const std::vector<int64_t>& pads = m.op(m["pad"]).As<Pad>().pads;
  const int rank = m.type(m["pad"]).rank();
  const Dims perm =
      m.All("view").empty() ? Dims::Iota(rank) : OrderOf(m.op(m["view"]).As<Transpose>(), rank);
  std::vector<int64_t> permuted;
  for (const int side : {0, rank}) {
    for (const int64_t axis : perm) permuted.push_back(pads[side + axis]);
  }
  return permuted;
}

void AddPadPattern(Registry& registry) {
  const Term pad = Term::Of<Pad>({Term::Any("x")}).As("pad").Shared();
  const auto refusal = [](const Match& m) -> std::string {
    const Pad& op = m.op(m["pad"]).As<Pad>();
    const std::vector<int64_t> pads = PadsBeforeConv(m);
    const size_t rank = pads.size() / 2;
    if (op.mode != PadMode::kConstant || op.value != 0) return "the pad is not zeros";
    if (std::ranges::min(pads) < 0 || std::ranges::max(pads) > 1 << 20)
      return "the pad crops, or is huge";
    return pads[0] + pads[1] + pads[rank] + pads[rank + 1] > 0 ? "the pad is not only spatial" : "";
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> in = m.inputs(m["conv"]);
    Conv conv = m.op(m["conv"]).As<Conv>();
    const Window window = WindowOf(conv, m.type(in[0]).dims, m.type(in[1]).dims);
    const std::vector<int64_t> pads = PadsBeforeConv(m);
    conv.auto_pad = AutoPad::kNone;
    conv.pads = Concatenate(window.pads_begin, window.pads_end);
    for (int i = 0; i < conv.pads.size(); ++i)
      conv.pads[i] += pads[i + (i < window.rank() ? 2 : 4)];
    in[0] = m.All("view").empty() ? m["x"] : r.Add(m.op(m["view"]), {m["x"]});
    return r.Add(conv, in);
  };
  registry.AddPattern(
      {.name = "fold_pads",
       .priority = kFoldPriority,
       .term = Term::Of<Conv>({Term::Either({pad, Term::Of<Transpose>({pad}).As("view").Shared()})})
                   .As("conv"),
       .refusal = refusal,
       .rewrite = rewrite});
}

}  // namespace

void RegisterFoldPatterns(Registry& registry) {
  AddPadPattern(registry);
  AddScalePatterns(registry);
}

}  // namespace oarlock::internal
