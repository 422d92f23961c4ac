// The patterns that keep narrow tensors narrow: weights until a product or a gather reads them, and
// 8-bit activations through the ops that only move them.

#include <algorithm>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/steps.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// A product with quantized data has been taken by then, and a float one has not.
constexpr int kPackedPriority = 17;
constexpr int kPostOpsPriority = 11;

// Matches, as "widened", an op that turns a narrow constant into f32.
Term WidenedConstant() {
  const auto is_narrow = [](const Match& m, Value v) {
    const DType from = m.type(m.inputs(v)[0]).dtype;
    return m.type(v).dtype == DType::kF32 &&
           (m.op(v).TryAs<Cast>() != nullptr ? IsHalf(from) : Is8Bit(from));
  };
  return Term::Of<Dequantize, DequantizeBlocks, Cast>({Term::Any().Where(IsConstant)})
      .Where(is_narrow)
      .As("widened")
      .Shared();
}

// Describes that op by its blocks. A cast has 16 bits.
DequantizeBlocks BlocksOf(const Match& m) {
  const Op& op = m.op(m["widened"]);
  if (const auto* blocks = op.TryAs<DequantizeBlocks>()) return *blocks;
  return {.bits = op.TryAs<Cast>() != nullptr ? 16 : 8};
}

// Returns the op for a matmul's weights, or nothing if their scales do not come in blocks along the
// depth.
std::optional<PackedMatmul> PackedMatmulFor(const Match& m) {
  const DequantizeBlocks blocks = BlocksOf(m);
  const std::vector<Value>& in = m.inputs(m["widened"]);
  const Dims& stored = m.type(m["widened"]).dims;
  const int rank = stored.size();
  PackedMatmul op{.bits = blocks.bits, .transposed = !m.All("transposed").empty()};
  if (rank < 2 || !AllOnes(stored.Slice(0, rank - 2)) || stored.Contains(0)) return std::nullopt;
  if (op.transposed && OrderOf(m.op(m["transposed"]).As<Transpose>(), rank) != Dims{1, 0})
    return std::nullopt;
  const int depth_axis = rank - (op.transposed ? 1 : 2);
  const int column_axis = rank - (op.transposed ? 2 : 1);
  const Dims& used = m.type(m.inputs(m["head"])[1]).dims;
  if (used.Slice(used.size() - 2, used.size()) != Dims{stored[depth_axis], stored[column_axis]})
    return std::nullopt;

  const bool along_depth = NormalizeAxis(blocks.axis, rank) == depth_axis;
  if (blocks.block_size > 1 && !along_depth) return std::nullopt;
  const auto varies = [&](Value v) { return m.type(v).dims[depth_axis] > 1; };
  if (std::any_of(in.begin() + 1, in.end(), varies)) op.block_size = blocks.block_size;
  return op.block_size % 8 == 0 ? std::optional(op) : std::nullopt;
}

// Gathers rows of a narrow table first, so that only those are widened.
void AddGatherPattern(Registry& registry) {
  const auto takes_rows = [](const Match& m, Value gather) {
    const DequantizeBlocks blocks = BlocksOf(m);
    return m.type(m["widened"]).rank() == 2 &&
           NormalizeAxis(m.op(gather).As<Gather>().axis, 2) == 0 &&
           (blocks.block_size == 1 || NormalizeAxis(blocks.axis, 2) == 1);
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    const Value indices = m.inputs(m["gather"])[1];
    std::vector<Value> inputs = m.inputs(m["widened"]);
    const int64_t rows = m.type(inputs[0]).dims[0];
    const Reshape raised{Concatenate(Dims::Filled(m.type(indices).rank(), 1), {-1})};
    for (Value& v : inputs)
      v = m.type(v).dims[0] == rows ? r.Add(Gather{}, {v, indices}) : r.Add(raised, {v});
    DequantizeBlocks blocks = BlocksOf(m);
    blocks.axis = -1;
    return blocks.bits == 16 ? r.Add(Cast{}, inputs) : r.Add(blocks, inputs);
  };
  registry.AddPattern({.name = "gather_narrow_rows",
                       .priority = kFoldPriority,
                       .term = Term::Of<Gather>({WidenedConstant()}).As("gather").Where(takes_rows),
                       .rewrite = rewrite});
}

// Matches the cast of an Integer op's sums to f32, with the ops that scale them and follow.
template <class Base>
void AddScaledSumsPattern(Registry& registry) {
  const auto has_dtype = [](DType dtype) {
    return [dtype](const Match& m, Value v) { return m.type(v).dtype == dtype; };
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    Integer<Base> op = m.op(m["head"]).template As<Integer<Base>>();
    std::vector<Value> inputs = m.inputs(m["head"]);
    op.epilogue.output_dtype = DType::kF32;
    AppendSteps(m, m["real"], op.epilogue, inputs);
    return r.Add(op, inputs);
  };
  registry.AddPattern({.name = StrCat(Integer<Base>::kName, "_float"),
                       .priority = kPostOpsPriority,
                       .term = Term::Of<Integer<Base>>()
                                   .As("head")
                                   .Where(has_dtype(DType::kI32))
                                   .Then(Term::Of<Cast>().As("real").Where(has_dtype(DType::kF32)))
                                   .Then(Term::Repeat(PostOpStep(), 0, kLongestChain)),
                       .rewrite = rewrite});
}

void AddPackedPostOpsPattern(Registry& registry) {
  const auto rewrite = [](const Match& m, Rewriter& r) {
    PackedMatmul op = m.op(m["head"]).As<PackedMatmul>();
    std::vector<Value> inputs = m.inputs(m["head"]);
    Epilogue epilogue{op.post_ops};
    AppendSteps(m, m["head"], epilogue, inputs);
    op.post_ops = epilogue.post_ops;
    return r.Add(op, inputs);
  };
  registry.AddPattern({.name = "packed_matmul_float",
                       .priority = kPostOpsPriority,
                       .term = Term::Of<PackedMatmul>().As("head").Then(
                           Term::Repeat(PostOpStep(), 1, kLongestChain)),
                       .rewrite = rewrite});
}

// Says whether a quantize gives back the very integers of the dequantize that is labelled "real".
bool UndoesReal(const Match& m, Value quantize) {
  if (!IsPerTensor(m, quantize)) return false;
  const Quantization up = QuantizationOf(m, m["real"]);
  const Quantization down = QuantizationOf(m, quantize);
  return m.type(m.inputs(m["real"])[0]).dtype == m.type(quantize).dtype && up.scale == down.scale &&
         up.zero_point == down.zero_point;
}

// An op that only picks elements can pick the integers. So can a maximum, since dequantizing keeps
// their order.
void AddMovedIntegersPatterns(Registry& registry) {
  const Term real = DequantizedTensor().As("real");
  const auto add = [&](const char* name, const Term& op) {
    registry.AddPattern({.name = name,
                         .priority = kFoldPriority,
                         .term = Term::Of<Quantize>({op.As("op")}).Where(UndoesReal),
                         .rewrite = [](const Match& m, Rewriter& r) {
                           std::vector<Value> inputs = m.inputs(m["op"]);
                           inputs[0] = m.inputs(m["real"])[0];
                           return r.Add(m.op(m["op"]), inputs);
                         }});
  };
  add("max_pool_int8", Term::Of<MaxPool>({real}));
  add("moves_int8", Term::Of<Reshape, Transpose, Slice, Gather>({real}));
  registry.AddPattern(
      {.name = "identity_int8",
       .priority = kFoldPriority - 2,
       .term = Term::Of<Quantize>({real}).Where(UndoesReal),
       .rewrite = [](const Match& m, Rewriter&) { return m.inputs(m["real"])[0]; }});
}

// Quantizes the parts of a concat instead of its result. Each quantize can then join the op before
// it.
void AddQuantizedConcatPattern(Registry& registry) {
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> operands = m.inputs(m["quantize"]);
    std::vector<Value> parts = m.inputs(m["concat"]);
    for (Value& part : parts) {
      operands[0] = part;
      part = r.Add(m.op(m["quantize"]), operands);
    }
    return r.Add(m.op(m["concat"]), parts);
  };
  registry.AddPattern(
      {.name = "concat_int8",
       .priority = kFoldPriority - 1,
       .term =
           Term::Of<Quantize>({Term::Of<Concat>().As("concat")}).As("quantize").Where(IsPerTensor),
       .rewrite = rewrite});
}

}  // namespace

void AddPackedWeightsPattern(Registry& registry, std::string_view backend, bool (*takes_halves)()) {
  const Term widened = WidenedConstant();
  const Term matrix =
      Term::Either({widened, Term::Of<Transpose>({widened}).As("transposed").Shared()});
  const Term weights = Term::Either({matrix, Term::Of<Reshape>({matrix}).Shared()});
  const auto refusal = [takes_halves](const Match& m) -> std::string {
    if (BlocksOf(m).bits == 16 && !takes_halves())
      return "this CPU cannot widen 16-bit floats fast";
    return PackedMatmulFor(m) ? "" : "the weights are not one matrix with blocks along its depth";
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> inputs = {m.inputs(m["head"])[0]};
    for (const Value v : m.inputs(m["widened"])) {
      const int rank = m.type(v).rank();
      inputs.push_back(rank == 2 ? v : r.Add(Squeeze{Dims::Iota(rank - 2)}, {v}));
    }
    return r.Add(PackedMatmulFor(m).value_or(PackedMatmul()), inputs);
  };
  registry.AddPattern({.name = "packed_weights",
                       .backend = std::string(backend),
                       .priority = kPackedPriority,
                       .term = Term::Of<Matmul>({Term::Any(), weights}).As("head"),
                       .refusal = refusal,
                       .rewrite = rewrite});
}

void RegisterQuantizedPatterns(Registry& registry) {
  AddGatherPattern(registry);
  AddMovedIntegersPatterns(registry);
  AddQuantizedConcatPattern(registry);
  AddPackedPostOpsPattern(registry);
  AddScaledSumsPattern<Conv>(registry);
  AddScaledSumsPattern<Matmul>(registry);
}

}  // namespace oarlock::internal
