// The patterns that restate ops by way of views, so that they meet the ops that they fuse with, or
// copy less.

#include <algorithm>
#include <vector>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/foldable.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// Moves a reshape that only regroups the rows of a product to its input.
void AddRegroupedRowsPatterns(Registry& registry) {
  const auto is_along_columns = [](const Match& m, Value v) {
    const Dims& dims = m.type(v).dims;
    return IsConstant(m, v) && NumElements(dims) == dims.back() &&
           dims.back() == m.type(m["head"]).dims.back();
  };
  const auto has_one_matrix = [](const Match& m, Value v) {
    const Value weights = m.inputs(v)[1];
    const Dims& dims = m.type(weights).dims;
    return IsConstant(m, weights) && dims.size() >= 2 && !dims.Contains(0) &&
           AllOnes(dims.Slice(0, dims.size() - 2));
  };
  const auto keeps_columns = [](const Match& m, Value v) {
    const Dims& dims = m.type(v).dims;
    const Dims& product = m.type(m["head"]).dims;
    return dims.size() >= 2 && dims.size() != product.size() && dims.back() == product.back();
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    const std::vector<Value>& in = m.inputs(m["head"]);
    Dims rows = m.type(m["view"]).dims;
    const int64_t depth = m.type(in[0]).dims.back();
    rows[rows.size() - 1] = depth;
    Value y = r.Add(Matmul{}, {r.Add(Reshape{rows, /*allow_zero=*/true}, {in[0]}),
                               r.Add(Reshape{{depth, -1}}, {in[1]})});
    for (const Value bias : m.All("bias")) y = r.Add(Add{}, {y, r.Add(Reshape{{-1}}, {bias})});
    return y;
  };
  const Term bias =
      Term::Of<Add>({Term::Previous(), Term::Any("bias").Where(is_along_columns)}).AnyOrder();
  const Term head =
      Term::Of<Matmul>().As("head").Where(has_one_matrix).Where([](const Match& m, Value v) {
        return !m.needs_exact(v);
      });
  const Term term =
      head.Then(Term::Optional(bias))
          .Then(Term::Of<Reshape, Flatten>({Term::Previous()}).As("view").Where(keeps_columns));
  // A batch norm on a sequence stands between two reshapes. It is folded once the first has moved,
  // and then the second can.
  registry.AddPattern(
      {.name = "regroup_rows", .priority = kFoldPriority + 1, .term = term, .rewrite = rewrite});
  registry.AddPattern({.name = "regroup_folded_rows",
                       .priority = kFoldPriority - 4,
                       .term = term,
                       .rewrite = rewrite});
}

// Applies a batch norm, and an activation after it, to the parts of a concat of convolutions, where
// they fold and fuse.
void AddNormOfPartsPattern(Registry& registry) {
  const Term conv = Term::Of<Conv>().Where(HasFoldableWeights).Shared();
  const Term joined =
      Term::Of<Concat>({conv, conv}).As("joined").Where([](const Match& m, Value v) {
        return NormalizeAxis(m.op(v).As<Concat>().axis, m.type(v).rank()) == 1;
      });
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> parts = m.inputs(m["joined"]);
    int64_t begin = 0;
    for (Value& part : parts) {
      const Slice channels{{begin}, {begin + m.type(part).dims[1]}};
      begin = channels.ends[0];
      std::vector<Value> inputs = m.inputs(m["norm"]);
      inputs[0] = part;
      for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = r.Add(channels, {inputs[i]});
      part = r.Add(m.op(m["norm"]), inputs);
      for (const Value activation : m.All("activation")) part = r.Add(m.op(activation), {part});
    }
    return r.Add(m.op(m["joined"]), parts);
  };
  registry.AddPattern({.name = "batch_norm_of_parts",
                       .priority = kFoldPriority + 1,
                       .term = Term::Of<BatchNorm>({joined})
                                   .As("norm")
                                   .Where(HasFoldableStatistics)
                                   .Then(OptionalActivation()),
                       .rewrite = rewrite});
}

// A gather of one constant index, as of the queries from a joint projection, is a slice, which
// needs no copy.
void AddGatherOfOnePattern(Registry& registry) {
  const auto axis_of = [](const Match& m, Value v) {
    return NormalizeAxis(m.op(v).As<Gather>().axis, m.type(m["x"]).rank());
  };
  const auto picks_one = [=](const Match& m, Value v) {
    const std::optional<double> index = ScalarOf(m, m.inputs(v)[1]);
    return index && *index >= 0 && *index < static_cast<double>(m.type(m["x"]).dims[axis_of(m, v)]);
  };
  const auto rewrite = [=](const Match& m, Rewriter& r) {
    const Value gather = m["gather"];
    const auto index = static_cast<int64_t>(ScalarOf(m, m.inputs(gather)[1]).value_or(0));
    const Value slice = r.Add(Slice{{index}, {index + 1}, {axis_of(m, gather)}}, {m["x"]});
    return r.Add(Reshape{m.type(gather).dims, /*allow_zero=*/true}, {slice});
  };
  const Term x = Term::Any("x").Where(
      [](const Match& m, Value v) { return m.type(v).rank() > 2 && !IsConstant(m, v); });
  registry.AddPattern({.name = "gather_of_one",
                       .priority = kFoldPriority - 5,
                       .term = Term::Of<Gather>({x}).As("gather").Where(picks_one),
                       .rewrite = rewrite});
}

// A binary op broadcasts by itself, so an operand need not be expanded to the shape of the other.
void AddExpandedOperandPattern(Registry& registry) {
  const auto other_is_whole = [](const Match& m, Value v) {
    return m.type(m["other"]).dims == m.type(v).dims && m["other"] != m["expanded"];
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> inputs = m.inputs(m["op"]);
    std::ranges::replace(inputs, m["expanded"], m["small"]);
    return r.Add(m.op(m["op"]), inputs);
  };
  const Term expanded = Term::Of<Expand>({Term::Any("small")}).As("expanded");
  registry.AddPattern({.name = "expanded_operand",
                       .priority = kFoldPriority - 5,
                       .term = Term::Of<Add, Sub, Mul, Div>({Term::Any("other"), expanded})
                                   .AnyOrder()
                                   .As("op")
                                   .Where(other_is_whole),
                       .rewrite = rewrite});
}

// Exporters write a channel shuffle as a transpose between two reshapes, the second of which would
// make the image row-major.
void AddShufflePattern(Registry& registry) {
  const auto shuffles = [](const Match& m, Value v) {
    const Dims& x = m.type(m["x"]).dims;
    const Dims& split = m.type(m["split"]).dims;
    if (x.size() < 3 || split.size() != x.size() + 1 || m.type(v).dims != x || split[1] == 0)
      return false;
    Dims order = Dims::Iota(split.size());
    std::swap(order[1], order[2]);
    return split[0] == x[0] && split[1] * split[2] == x[1] &&
           split.Slice(3, split.size()) == x.Slice(2, x.size()) &&
           OrderOf(m.op(m["swapped"]).As<Transpose>(), split.size()) == order;
  };
  const Term split = Term::Of<Reshape>({Term::Any("x")}).As("split");
  registry.AddPattern(
      {.name = "channel_shuffle",
       .priority = kRebuildPriority,
       .term = Term::Of<Reshape>({Term::Of<Transpose>({split}).As("swapped")}).Where(shuffles),
       .rewrite = [](const Match& m, Rewriter& r) {
         return r.Add(ChannelShuffle{m.type(m["split"]).dims[1]}, {m["x"]});
       }});
}

// Returns the axis of a gather or a scatter of elements.
int IndexedAxis(const Match& m, Value v) {
  const auto* gather = m.op(v).TryAs<GatherElements>();
  return NormalizeAxis(gather != nullptr ? gather->axis : m.op(v).As<ScatterElements>().axis,
                       m.type(v).rank());
}

// Exporters pick whole rows by expanding their indices to one for each element. The rows are then
// moved as they are, and the indices stay few.
void AddIndexedRowsPattern(Registry& registry) {
  const auto picks_rows = [](const Match& m, Value v) {
    const int axis = IndexedAxis(m, v);
    const Dims& few = m.type(m["few"]).dims;
    Dims all = m.type(m["all"]).dims;
    const int after = all.size() - 1 - axis;
    all[axis] = m.type(m["x"]).dims[axis];
    return after > 0 && all == m.type(m["x"]).dims && few.size() >= after &&
           AllOnes(few.Slice(few.size() - after, few.size())) &&
           (axis == 0 || m.op(v).TryAs<GatherElements>() != nullptr);
  };
  const auto rewrite = [](const Match& m, Rewriter& r) {
    const int axis = IndexedAxis(m, m["op"]);
    const Dims& all = m.type(m["all"]).dims;
    const Dims rows = all.Slice(0, axis + 1);
    const Expand expand{Concatenate(rows, Dims::Filled(all.size() - rows.size(), 1))};
    std::vector<Value> inputs = m.inputs(m["op"]);
    inputs[1] =
        r.Add(Reshape{Concatenate(rows, {1}), /*allow_zero=*/true}, {r.Add(expand, {m["few"]})});
    const auto* scatter = m.op(m["op"]).TryAs<ScatterElements>();
    return r.Add(scatter != nullptr ? Op(ScatterNd{scatter->reduction}) : Op(GatherNd{axis}),
                 inputs);
  };
  const Term indices = Term::Of<Expand>({Term::Any("few")}).As("all").Shared();
  registry.AddPattern({.name = "indexed_rows",
                       .priority = kFoldPriority - 5,
                       .term = Term::Of<GatherElements, ScatterElements>({Term::Any("x"), indices})
                                   .As("op")
                                   .Where(picks_rows),
                       .rewrite = rewrite});
}

}  // namespace

void RegisterViewPatterns(Registry& registry) {
  AddRegroupedRowsPatterns(registry);
  AddNormOfPartsPattern(registry);
  AddGatherOfOnePattern(registry);
  AddExpandedOperandPattern(registry);
  AddShufflePattern(registry);
  AddIndexedRowsPattern(registry);
}

}  // namespace oarlock::internal
