#include "oarlock/framework/graph/stages.h"
#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/ops/tensor/shape.h"

#include <algorithm>
#include <map>
#include <utility>

namespace oarlock::internal {

StagedProgram::StagedProgram(Program program, bool is_loop_body)
    : program_(std::move(program)),
      first_stage_{.inputs = program_.data().inputs, .is_inner = is_loop_body},
      last_reader_(program_.data().names.size(), -1),
      constant_(last_reader_) {
  const ProgramData& data = program_.data();
  for (int n = 0; n < std::ssize(data.nodes); ++n) {
    const Node& node = data.nodes[n];
    for (const Value input : node.inputs) last_reader_[input.id] = n;
    if (node.op.TryAs<Backward>() == nullptr) continue;
    for (size_t i = 1; i < node.inputs.size(); ++i) parameters_.insert(node.inputs[i].id);
  }
  for (const Value output : data.outputs)
    last_reader_[output.id] = static_cast<int>(data.nodes.size());
  for (int i = 0; i < std::ssize(data.constants); ++i) constant_[data.constants[i].first.id] = i;
}

Answers StagedProgram::AddInputs(GraphBuilder& builder, const Stage& stage,
                                 std::span<const Tensor* const> inputs, const KnownValues& known,
                                 bool may_vary) const {
  // The gradient pass cannot be replayed, so it is no use to record the rest.
  may_vary = may_vary && parameters_.empty();
  OpenDims open = OpenDims::kNone;
  for (const InputSpec& spec : program_.inputs()) {
    for (int axis = 0; may_vary && spec.dims && axis < spec.dims->size(); ++axis) {
      if ((*spec.dims)[axis] < 0)
        open = std::max(open, axis == 0 ? OpenDims::kFirstOnly : OpenDims::kInner);
    }
  }
  builder.traits() = {.differentiated = !parameters_.empty(), .open_dims = open};

  size_t next = 0;
  const auto add_next = [&](std::string name) {
    const Tensor& input = *inputs[next];
    bool varies = stage.is_inner && (!input.is_constant() || input.size() <= kSmallConstant);
    if (!stage.is_inner && !input.is_constant()) {
      const std::optional<Dims>& dims = program_.inputs()[next].dims;
      varies = !dims || std::ranges::any_of(*dims, [](int64_t dim) { return dim < 0; });
    }
    ++next;
    return builder.AddInput(input, std::move(name), may_vary && varies);
  };
  const ProgramData& data = program_.data();
  for (const Value input : stage.inputs) add_next(data.names[input.id]);
  builder.run_counter().count = run_count_;
  if (stage.takes_run_number) builder.run_counter().number = add_next("run");
  Answers answers;
  for (const auto& [question, results] : stage.calls) {
    for (int i = 0; i < results; ++i) answers[question].results.push_back(add_next("loop"));
  }
  for (const auto& [question, value] : known)
    answers[question].known = builder.shapes().Intern(value, may_vary);
  return answers;
}

std::optional<Cut> StagedProgram::Lower(GraphBuilder& builder, const Stage& stage,
                                        const Answers& answers) const {
  const ProgramData& data = program_.data();
  Graph& graph = builder.graph();
  // This gives the graph's value for each of the program's. It is a map, and not a vector, so that
  // a short stage of a long program is cheap.
  std::map<int, Value> mapped;
  const auto find = [&](Value value) {
    const auto [entry, fresh] = mapped.try_emplace(value.id);
    if (fresh)
      entry->second =
          builder.AddConstant(data.constants[constant_[value.id]].second, data.names[value.id]);
    return entry->second;
  };
  for (size_t i = 0; i < stage.inputs.size(); ++i) mapped[stage.inputs[i].id] = graph.inputs()[i];

  const bool restarts = !parameters_.empty();
  int n = stage.first_node;
  try {
    for (; n < std::ssize(data.nodes); ++n) {
      const Node& node = data.nodes[n];
      std::vector<Value> operands = node.inputs;
      for (Value& operand : operands) operand = find(operand);
      const int first_new = graph.num_values();
      if (n == stage.first_node || !restarts)
        builder.UseAnswers(n == stage.first_node ? &answers : nullptr);
      std::vector<Value> results =
          builder.Add(node.op, std::move(operands), data.names[node.outputs[0].id]);
      for (size_t i = 0; i < results.size(); ++i) {
        const std::string& name = data.names[node.outputs[i].id];
        if (i > 0 && results[i].id >= first_new) graph.Rename(results[i], name);
        // A parameter must be a value of its own, since the op may have passed an input on.
        if (parameters_.contains(node.outputs[i].id))
          results[i] = builder.Add(ReshapeLike{}, {results[i], results[i]}, name)[0];
        mapped[node.outputs[i].id] = results[i];
      }
      for (size_t i = 0; n == stage.first_node && !restarts && i < node.inputs.size(); ++i) {
        Value& operand = mapped[node.inputs[i].id];
        operand = builder.AsKnown(operand);
      }
    }
  } catch (const ValueNeeded& needed) {
    Cut cut{restarts ? first_stage_ : Stage{.first_node = n}, needed.question,
            static_cast<int>(needed.values.size()), needed.call,
            data.names[data.nodes[n].outputs[0].id]};
    cut.next.is_inner = true;
    if (cut.next.first_node == stage.first_node) cut.next.calls = stage.calls;
    if (cut.call) cut.next.calls[cut.question] = cut.call->model().arity().outputs;
    if (restarts) {
      for (size_t i = 0; i < first_stage_.inputs.size(); ++i) graph.AddOutput(graph.inputs()[i]);
    } else {
      for (const auto& [id, value] : mapped) {
        if (last_reader_[id] < n || constant_[id] >= 0) continue;
        cut.next.inputs.push_back({id});
        graph.AddOutput(value);
      }
    }
    // A seeded node that the next stage adds again must draw the same values there.
    if (const std::optional<Value> number = builder.run_counter().number) {
      cut.next.takes_run_number = true;
      graph.AddOutput(*number);
    }
    for (const Value operand : needed.values) graph.AddOutput(operand);
    return cut;
  }
  for (const Value output : data.outputs) graph.AddOutput(find(output));
  return std::nullopt;
}

}  // namespace oarlock::internal
