// Defines the patterns that fuse elementwise ops and convolutions into the ops of ops.h.

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/foldable.h"
#include "oarlock/framework/passes/terms.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// Patterns with a higher priority are tried first, and those that fuse post-ops into a convolution
// or a matmul have 10 to 30. The patterns here work on what they leave.
constexpr int kChainPriority = 5;
constexpr int kBlockPriority = 4;
constexpr int kProloguePriority = 3;
constexpr int kConcatPriority = 2;

// A tensor of fewer elements stays in the L1 cache from one op to the next, so fusing gains
// nothing.
constexpr int64_t kMinFusedElements = 1 << 13;
constexpr int kMaxChainLength = 32;

bool IsLargeF32(const Match& m, Value value) {
  const TensorType& type = m.type(value);
  return type.dtype == DType::kF32 &&
         (m.dims_vary() || NumElements(type.dims) >= kMinFusedElements);
}

void AddPattern(Registry& registry, const char* name, int priority, const Term& term,
                Value (*rewrite)(const Match&, Rewriter&)) {
  registry.AddPattern({name, std::string(kTunedBackend), priority, term, /*refusal=*/{}, rewrite});
}

// Builds one Chain from the ops labelled "step", which start at the value "x", and returns it with
// its inputs. A step that is already a Chain is returned as it is. A batch norm, which can only be
// the first step, becomes a subtraction, a multiplication and an addition.
std::pair<Chain, std::vector<Value>> ChainOf(const Match& m, Rewriter& r) {
  Chain op;
  std::vector<Value> inputs = {m["x"]};
  Value last = inputs[0];
  for (const Value step : m.All("step")) {
    const std::vector<Value>& in = m.inputs(step);
    if (const auto* chain = m.op(step).TryAs<Chain>()) return {*chain, in};
    if (m.op(step).TryAs<BatchNorm>() != nullptr) {
      const Value gain = GainOf(m, r, step);
      Dims channels = Dims::Filled(m.type(step).rank(), 1);
      channels[1] = -1;
      op.post_ops = {{Sub{}}, {Mul{}}, {Add{}}};
      for (const Value vector : {in[3], gain, in[2]})
        inputs.push_back(r.Add(Reshape{channels}, {vector}));
    } else {
      const bool reversed = in[0] != last;
      op.post_ops.push_back({m.op(step), reversed});
      if (in.size() == 2) inputs.push_back(in[reversed ? 0 : 1]);
    }
    last = step;
  }
  return {std::move(op), std::move(inputs)};
}

// Matches an elementwise op on `x` whose result has the dims of the value labelled "x".
Term Step(const Term& x) {
  const auto keeps_dims = [](const Match& m, Value v) {
    return m.type(v).dims == m.type(m["x"]).dims;
  };
  return Term::Either(
      {Term::Of(NamesIn<ActivationOps>(), {x}).As("step"),
       Term::Of(NamesIn<BinaryOps>(), {x, Term::Any()}).AnyOrder().As("step").Where(keeps_dims)});
}

Term LargeInput() { return Term::Any("x").Where(IsLargeF32); }

void AddGroupNormPattern(Registry& registry) {
  const Term term = Term::Of<GroupNorm>({LargeInput()})
                        .As("norm")
                        .Then(Term::Of(NamesIn<ActivationOps>()).As("step"));
  AddPattern(
      registry, "group_norm_activation", kChainPriority + 1, term, [](const Match& m, Rewriter& r) {
        return r.Add(ActivatedGroupNorm{m.op(m["norm"]).As<GroupNorm>(), {{m.op(m["step"])}}},
                     m.inputs(m["norm"]));
      });
}

// Matches two or more consecutive elementwise ops on a large tensor. A batch norm counts as three.
void AddChainPattern(Registry& registry) {
  const Term known = Term::Any().Where(IsConstant);
  const Term norm = Term::Of<BatchNorm>({LargeInput(), known, known, known, known}).As("step");
  const auto more = [](int least) {
    return Term::Repeat(Step(Term::Previous()), least, kMaxChainLength);
  };
  const Term term = Term::Either({Step(LargeInput()).Then(more(1)), norm.Then(more(0))});
  AddPattern(registry, "elementwise_chain", kChainPriority, term, [](const Match& m, Rewriter& r) {
    const auto [chain, inputs] = ChainOf(m, r);
    return r.Add(chain, inputs);
  });
}

// Matches a convolution of `x`, with or without post-ops.
Term AnyConv(const Term& x) { return Term::Of<Conv, Fused<Conv>>({x}); }

// Returns the convolution that computes `value`, whichever of its three forms the op has.
Fused<Conv> ConvOf(const Match& m, Value value) {
  if (const auto* fused = m.op(value).TryAs<PrologueConv>()) return fused->conv;
  const auto* plain = m.op(value).TryAs<Conv>();
  return plain != nullptr ? Fused<Conv>{*plain} : m.op(value).As<Fused<Conv>>();
}

Window WindowIn(const Match& m, Value conv) {
  return WindowOf(ConvOf(m, conv).base, m.type(m.inputs(conv)[0]).dims,
                  m.type(m.inputs(conv)[1]).dims);
}

// Only a convolution with no groups and more than 8 filters gets a prologue. The depthwise and
// overlap-add kernels gain more on the others than a prologue would.
bool IsWideAndDense(const Match& m, Value conv) {
  return ConvOf(m, conv).base.groups == 1 && m.type(conv).dims[1] > 8;
}

// Fuses elementwise ops into the convolution that follows them. The 3 x 3 Winograd kernel cannot
// apply them, so its convolutions are left alone.
void AddProloguePattern(Registry& registry) {
  const auto is_direct = [](const Match& m, Value v) {
    return IsWideAndDense(m, v) && !SuitsWinograd(WindowIn(m, v));
  };
  const Term before =
      Term::Either({Term::Of<Chain>({LargeInput()}).As("step"), Step(LargeInput())});
  const Term term = AnyConv(before).As("conv").Where(is_direct);
  AddPattern(registry, "conv_input_ops", kProloguePriority, term, [](const Match& m, Rewriter& r) {
    const auto [chain, operands] = ChainOf(m, r);
    const Fused<Conv> conv = ConvOf(m, m["conv"]);
    std::vector<Value> in = m.inputs(m["conv"]);
    in[0] = operands[0];
    in.insert(in.begin() + OperandsOf(conv.epilogue.post_ops, in.size()).base_inputs(),
              operands.begin() + 1, operands.end());
    return r.Add(PrologueConv{chain.post_ops, conv}, in);
  });
}

// Fuses a concat along the channels into the convolution that follows it.
void AddConcatPattern(Registry& registry) {
  const Term joined = Term::Of<Concat>().As("x").Where([](const Match& m, Value v) {
    return IsLargeF32(m, v) && NormalizeAxis(m.op(v).As<Concat>().axis, m.type(v).rank()) == 1;
  });
  // The Winograd kernel transforms each part in place, so each must be a whole number of vectors.
  const auto reads_parts = [](const Match& m, Value v) {
    const auto whole = [&](Value part) { return m.type(part).dims[1] % 16 == 0; };
    return IsWideAndDense(m, v) &&
           (!SuitsWinograd(WindowIn(m, v)) || std::ranges::all_of(m.inputs(m["x"]), whole));
  };
  const auto is_whole = [](const Match& m, Value v) {
    const auto* fused = m.op(v).TryAs<PrologueConv>();
    return fused == nullptr || fused->more_parts == 0;
  };
  const Term term =
      Term::Of<Conv, Fused<Conv>, PrologueConv>({joined}).As("conv").Where(is_whole).Where(
          reads_parts);
  AddPattern(registry, "conv_input_concat", kConcatPriority, term, [](const Match& m, Rewriter& r) {
    const auto* fused = m.op(m["conv"]).TryAs<PrologueConv>();
    PrologueConv op = fused != nullptr ? *fused : PrologueConv{{}, ConvOf(m, m["conv"])};
    const std::vector<Value>& parts = m.inputs(m["x"]);
    std::vector<Value> in = m.inputs(m["conv"]);
    in[0] = parts[0];
    in.insert(in.begin() + op.OperandsAmong(in.size()).conv.base_inputs(), parts.begin() + 1,
              parts.end());
    op.more_parts = static_cast<int>(parts.size()) - 1;
    return r.Add(op, in);
  });
}

// Fuses a 1 x 1 convolution that at least doubles the channels with the depthwise convolution that
// follows it.
void AddBlockPattern(Registry& registry) {
  const auto has_only_a_bias = [](const Match& m, Value v) {
    const std::vector<PostOp> post_ops = ConvOf(m, v).epilogue.post_ops;
    return m.type(v).dtype == DType::kF32 && CountOperands(post_ops) == 0 &&
           OperandsOf(post_ops, m.inputs(v).size()).bias;
  };
  const auto widens = [](const Match& m, Value v) {
    const Window w = WindowIn(m, v);
    return AllOnes(w.kernel) && AllOnes(w.strides) && w.output == w.input &&
           ConvOf(m, v).base.groups == 1 && m.type(v).dims[1] >= 2 * m.type(m.inputs(v)[0]).dims[1];
  };
  const auto is_depthwise = [](const Match& m, Value v) {
    const int64_t channels = m.type(m["wide"]).dims[1];
    return ConvOf(m, v).base.groups == channels && m.type(v).dims[1] == channels;
  };
  const Term wide = AnyConv(Term::Any()).As("wide").Where(has_only_a_bias).Where(widens);
  const Term term = AnyConv(wide).As("depthwise").Where(has_only_a_bias).Where(is_depthwise);
  AddPattern(registry, "depthwise_block", kBlockPriority, term, [](const Match& m, Rewriter& r) {
    std::vector<Value> in = m.inputs(m["wide"]);
    const std::vector<Value>& more = m.inputs(m["depthwise"]);
    in.insert(in.end(), more.begin() + 1, more.end());
    const Fused<Conv> second = ConvOf(m, m["depthwise"]);
    return r.Add(DepthwiseBlock{ConvOf(m, m["wide"]).epilogue.post_ops, second.base,
                                second.epilogue.post_ops},
                 in);
  });
}

}  // namespace

void RegisterPatterns(Registry& registry) {
  AddGroupNormPattern(registry);
  AddChainPattern(registry);
  AddBlockPattern(registry);
  AddProloguePattern(registry);
  AddConcatPattern(registry);
}

}  // namespace oarlock::internal::kernels::tuned
