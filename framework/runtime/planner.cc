#include "oarlock/framework/runtime/planner.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/memory_planner.h"

namespace oarlock::internal {
namespace {

using Kind = Storage::Kind;

// Lists all the ops that have no kernel in one error, so that a user does not meet them one at a
// time.
void CheckSupported(const Graph& graph, const Registry& registry) {
  std::set<std::string> missing;
  for (const int id : graph.order()) {
    const GraphNode& node = graph.node(id);
    const DType dtype = graph[node.inputs.empty() ? node.outputs[0] : node.inputs[0]].type.dtype;
    if (!node.replaced && !HasKernel(registry, node.op.name(), dtype)) {
      missing.insert(StrCat(node.op.name(), " on ", dtype));
    }
  }
  if (!missing.empty())
    Fail(ErrorCode::kUnsupported, "no kernel is registered for ", Join(missing));
}

std::string Reasons(const Resolution& resolution) {
  std::string reasons = "every kernel declined";
  for (const Refusal& refusal : resolution.refusals) {
    reasons += StrCat("; ", refusal.backend, "/", refusal.kernel, ": ", refusal.reason);
  }
  return reasons;
}

std::unique_ptr<Guard> MakeGuard(const Problem& problem, const std::string& name,
                                 const Kernel& kernel, Contract& contract,
                                 const CompileContext& context) {
  auto guard = std::make_unique<Guard>();
  guard->conditions = std::move(contract.conditions);
  Problem same = problem;  // The fallback gets the inputs in the layouts that the kernel wanted.
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (problem.constants[i].defined()) continue;
    same.inputs[i].layout = contract.inputs[i];
    if (contract.packings[i]) guard->packed_inputs.push_back(i);
  }
  guard->compile_fallback = [same, name, &kernel, context](const KernelFrame& frame) {
    OutputPolicy policy;
    policy.SetTargets(frame.outputs, Addresses(frame.inputs));
    return PlanOneOp(same, name, FallbacksOf(context.registry, kernel), policy, context);
  };
  return guard;
}

// Walks a graph in order, and keeps track of the layouts in which each value exists so far.
class Planner {
 public:
  Planner(const Graph& graph, const CompileContext& context, Plan& plan, FoldFunction fold = {})
      : graph_(graph),
        context_(context),
        fold_(std::move(fold)),
        plan_(plan),
        copies_(graph.num_values()),
        uses_left_(graph.CountUses()) {}

  void AddInput(int index, const TensorDesc& desc) {
    const Value value = graph_.inputs()[index];
    if (graph_[value].constant.defined()) return;
    copies_[value.id] = {NewSlot(desc, {.kind = Kind::kInput, .index = index})};
  }

  // Plans one node. A fused node that no kernel takes is split again. The nodes that it replaced
  // are still in the graph, and each is planned when its value is found to be missing. A stack
  // stands in for recursion, since such a chain may be long.
  void AddNode(const GraphNode& node) {
    std::vector<std::pair<const GraphNode*, bool>> pending = {{&node, false}};
    while (!pending.empty()) {
      const auto [next, split] = pending.back();
      const auto missing = std::ranges::find_if(next->inputs, [&](Value input) {
        const Value value = graph_.Current(input);
        return copies_[value.id].empty() && graph_.Producer(value) != nullptr;
      });
      if (missing != next->inputs.end()) {
        pending.emplace_back(graph_.Producer(graph_.Current(*missing)), false);
      } else if (split || TryNode(*next, CandidatesFor(*next))) {
        if (split) copies_[next->outputs[0].id] = copies_[next->replaced->id];
        pending.pop_back();
      } else {
        pending.back().second = true;
        pending.emplace_back(graph_.Producer(*next->replaced), false);
      }
    }
    for (const Value input : node.inputs) --uses_left_[input.id];
  }

  // Makes the value the plan's next output, after a reorder or a copy if the policy needs one.
  void AddOutput(Value value, const OutputPolicy& policy) {
    const GraphValue& info = graph_[value];
    int slot = Copies(value)[0];
    if (policy.mode == OutputPolicy::Mode::kAsComputed) {
      const Kind kind = StorageOf(slot).kind;
      if (kind == Kind::kInput || kind == Kind::kConstant) return plan_.outputs.push_back(slot);
    }
    const TensorDesc& computed = plan_.slots[slot].desc;
    Layout layout = MayOverlapItself(computed) ? DenseLike(computed) : computed.layout;
    if (policy.mode == OutputPolicy::Mode::kRowMajor) layout = Layout::RowMajor(info.type.dims);
    if (policy.mode == OutputPolicy::Mode::kInto) {
      const TensorKey& target = policy.targets[plan_.outputs.size()];
      const TensorType given{target.dtype, target.dims};
      OARLOCK_ENFORCE(given == info.type, "the result is ", info.type,
                      ", but the tensor given for it is ", given);
      layout = target.layout;
    }

    if (StorageOf(slot).kind != Kind::kConstant) {
      slot = InLayout(value, layout, "the caller wants the output");
    }
    while (!CanBeOutput(slot, policy)) {
      slot = AddReorder(slot, layout, info.name, "the output needs memory of its own");
    }
    plan_.slots[slot].desc.layout = layout;
    StorageOf(slot).kind = Kind::kOutput;
    StorageOf(slot).index = static_cast<int>(plan_.outputs.size());
    plan_.outputs.push_back(slot);
  }

  // Adds the step for a node, after the reorders that its kernel needs. It returns false for a
  // fused node that every candidate declined.
  bool TryNode(const GraphNode& node, const Candidates& candidates) {
    const Problem problem = ProblemOf(node);
    if (NeedsNoKernel(node, problem)) return true;
    const std::string& name = graph_[node.outputs[0]].name;
    Resolution resolution =
        Choose(problem, name, candidates, /*optional=*/node.replaced.has_value());
    if (resolution.kernel == nullptr) {
      splits_.push_back(
          StrCat(node.provenance.patterns.back(), ": split again, as ", Reasons(resolution)));
      return false;
    }

    const Contract& contract = resolution.contract;
    const std::string reader = StrCat(node.op.name(), " ", Quoted(name));
    std::vector<int> inputs(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = graph_.Current(node.inputs[i]);
      const std::string why = StrCat(reader, " wants input ", i);
      const std::optional<Packing>& packing = contract.packings[i];
      inputs[i] = packing
                      ? Packed(input, contract.inputs[i], *packing, resolution.kernel->backend, why)
                      : InLayout(input, contract.inputs[i], why);
      if (packing && !problem.constants[i].defined() && !contract.conditions.empty())
        inputs.push_back(InLayout(input, contract.inputs[i], why));  // See Guard::packed_inputs.
    }

    if (contract.is_view) {
      plan_.slots.push_back(
          {{problem.outputs[0], contract.outputs[0]}, plan_.slots[inputs[0]].storage});
      copies_[node.outputs[0].id] = {static_cast<int>(plan_.slots.size()) - 1};
      return true;
    }
    Step& step = AddStep(problem, std::move(resolution), std::move(inputs), name);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      copies_[node.outputs[i].id] = {step.outputs[i]};
    step.info.patterns = node.provenance.patterns;
    step.info.fused = node.provenance.fused;
    step.info.not_fused = std::exchange(splits_, {});
    std::ranges::copy(node.provenance.not_fused, std::back_inserter(step.info.not_fused));
    return true;
  }

 private:
  // The result of a backend's pattern is only for that backend, and for those of a higher priority.
  Candidates CandidatesFor(const GraphNode& node) const {
    const std::vector<Kernel>& kernels = context_.registry.Kernels(node.op.name());
    if (node.backend.empty()) return {kernels};
    const int least = context_.registry.FindBackend(node.backend).priority;
    return {{kernels.begin(),
             std::ranges::find_if(kernels, [&](const Kernel& k) { return k.priority < least; })}};
  }

  Problem ProblemOf(const GraphNode& node) {
    Problem problem{.op = node.op, .needs_exact = node.needs_exact, .derived = &context_.weights};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value input = graph_.Current(node.inputs[i]);
      const int slot = Copies(input)[0];
      problem.inputs.push_back(plan_.slots[slot].desc);
      problem.constants.push_back(ConstantIn(slot));
      if (uses_left_[input.id] == 1 && StorageOf(slot).kind == Kind::kArena)
        problem.expendable.push_back(i);
    }
    for (const Value output : node.outputs) problem.outputs.push_back(graph_[output].type);
    return problem;
  }

  // Gives the outputs their slots and returns true if they need no kernel, because they are empty
  // or constant.
  bool NeedsNoKernel(const Node& node, const Problem& problem) {
    if (std::ranges::all_of(problem.outputs, [](const auto& t) { return t.dims.Contains(0); })) {
      for (const Value output : node.outputs) {
        const TensorType& type = graph_[output].type;
        copies_[output.id] = {NewArenaSlot({type, Layout::RowMajor(type.dims)})};
      }
      return true;
    }
    if (!fold_ || !std::ranges::all_of(problem.constants, &Tensor::defined)) return false;
    const Tensor folded = fold_(node.op, problem.constants, problem.outputs[0]);
    if (folded.defined())
      copies_[node.outputs[0].id] = {NewConstantSlot(std::make_shared<Tensor>(folded))};
    return folded.defined();
  }

  Storage& StorageOf(int slot) { return plan_.storages[plan_.slots[slot].storage]; }

  int NewSlot(const TensorDesc& desc, Storage storage) {
    plan_.slots.push_back({desc, static_cast<int>(plan_.storages.size())});
    plan_.storages.push_back(std::move(storage));
    return static_cast<int>(plan_.slots.size()) - 1;
  }

  int NewArenaSlot(const TensorDesc& desc) {
    const Extent extent = ExtentOf(desc);
    const int64_t size = SizeOf(desc.dtype);
    return NewSlot(desc, {.bytes = extent.size() * size, .origin = -extent.begin * size});
  }

  int NewConstantSlot(const std::shared_ptr<const Tensor>& constant) {
    return NewSlot(constant->desc(), {.kind = Kind::kConstant, .constant = constant});
  }

  // Returns the slots that hold a value. The first has the layout in which it was produced.
  std::vector<int>& Copies(Value value) {
    std::vector<int>& copies = copies_[value.id];
    if (copies.empty())
      copies = {NewConstantSlot(std::make_shared<Tensor>(graph_[value].constant))};
    return copies;
  }

  Tensor ConstantIn(int slot) {
    const Storage& storage = StorageOf(slot);
    if (storage.kind != Kind::kConstant) return {};
    return TensorAccess::View(*storage.constant, plan_.slots[slot].desc);
  }

  // Asks the resolver for a kernel. It is an error if all decline, unless the node is `optional`.
  Resolution Choose(const Problem& problem, const std::string& name, const Candidates& candidates,
                    bool optional = false) const {
    const auto fail = [&](ErrorCode code, std::string_view cause) {
      Fail(code, problem.op.name(), " ", Quoted(name), " on ", Join(problem.inputs), ": ", cause);
    };
    Resolution resolution;
    try {
      resolution = Resolve(context_.registry, context_.options, problem, candidates);
    } catch (const Error& error) {
      fail(error.code(), error.what());
    }
    if (resolution.kernel == nullptr && !optional)
      fail(ErrorCode::kUnsupported, Reasons(resolution));
    return resolution;
  }

  Step& AddStep(const Problem& problem, Resolution resolution, std::vector<int> inputs,
                const std::string& name) {
    Contract& contract = resolution.contract;
    plan_.held.insert(plan_.held.end(), contract.held.begin(), contract.held.end());
    Step step{.op = problem.op,
              .run = std::move(contract.run),
              .inputs = std::move(inputs),
              .aliases = std::move(contract.aliases),
              .scratch_bytes = contract.scratch_bytes,
              .info = {.op = std::string(problem.op.name()),
                       .name = name,
                       .backend = resolution.kernel->backend,
                       .kernel = resolution.kernel->name,
                       .implementation = std::move(contract.implementation),
                       .declined = std::move(resolution.refusals)}};
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      step.info.inputs.emplace_back(problem.inputs[i].type(), contract.inputs[i]);
    }
    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      step.outputs.push_back(
          NewArenaSlot(step.info.outputs.emplace_back(problem.outputs[i], contract.outputs[i])));
    }
    if (!contract.conditions.empty()) {
      // After the kernel has run, its fallback must still find the inputs.
      if (contract.conditions.afterwards) step.aliases.clear();
      step.guard = MakeGuard(problem, name, *resolution.kernel, contract, context_);
    }
    return plan_.steps.emplace_back(std::move(step));
  }

  // Adds a step that copies a slot into another layout, and returns the new slot.
  int AddReorder(int slot, const Layout& layout, const std::string& name, std::string reason) {
    const TensorDesc source = plan_.slots[slot].desc;
    if (source.dims.Contains(0)) return NewArenaSlot({source.type(), layout});
    const Problem problem{Reorder::To(layout), {source}, {Tensor()}, {source.type()}};
    Resolution resolution = Choose(problem, name, {context_.registry.Kernels(Reorder::kName)});
    if (!Equivalent(source, resolution.contract.inputs[0]) ||
        !Equivalent({source.dims, layout}, resolution.contract.outputs[0])) {
      Fail(ErrorCode::kInternal,
           "a reorder kernel must take and give the layouts that it is asked");
    }
    Step& step = AddStep(problem, std::move(resolution), {slot}, name);
    step.info.reason = std::move(reason);
    return step.outputs[0];
  }

  // Returns a slot that has the value in exactly this layout. That is a view if a view is enough.
  // Otherwise it is a reorder, which later readers share. A constant is reordered now, once.
  int InLayout(Value value, const Layout& layout, const std::string& why) {
    std::vector<int>& copies = Copies(value);
    const TensorDesc wanted(graph_[value].type, layout);
    for (const int slot : copies) {
      if (!Equivalent(plan_.slots[slot].desc, layout)) continue;
      plan_.slots.push_back({wanted, plan_.slots[slot].storage});
      return static_cast<int>(plan_.slots.size()) - 1;
    }
    const Tensor constant = ConstantIn(copies[0]);
    if (constant.defined()) {
      const DerivedKey key{.sources = {TensorKey(constant)}, .op = KeyOf(Reorder::To(layout))};
      copies.push_back(
          NewConstantSlot(context_.weights.Get(key, [&] { return constant.CopyTo(layout); })));
    } else {
      copies.push_back(
          AddReorder(copies[0], layout, graph_[value].name, why + " " + LayoutName(wanted)));
    }
    return InLayout(value, layout, why);
  }

  // Returns a slot with the value in a kernel's own format. A constant is packed now, and any other
  // value by a step.
  int Packed(Value value, const Layout& layout, const Packing& packing, const std::string& backend,
             const std::string& why) {
    const TensorDesc packed({DType::kU8, {packing.bytes}}, Layout({1}));
    const Tensor constant = ConstantIn(Copies(value)[0]);
    if (constant.defined()) {
      const DerivedKey key{{TensorKey(constant)},
                           StrCat("packed by ", backend, ": ", packing.format)};
      return NewConstantSlot(context_.weights.Get(key, [&] {
        Tensor result = Tensor::Empty(packed.dtype, packed.dims);
        packing.pack(Equivalent(constant.desc(), layout) ? constant : constant.CopyTo(layout),
                     result.mutable_raw());
        return result;
      }));
    }
    const int source = InLayout(value, layout, why);
    const int target = NewArenaSlot(packed);
    plan_.steps.push_back(
        {.op = Reorder{},
         .run = [pack = packing.pack](
                    ExecutionContext& c) { pack(c.input(0), c.output(0).mutable_raw()); },
         .inputs = {source},
         .outputs = {target},
         .info = {.op = std::string(Reorder::kName),
                  .name = graph_[value].name,
                  .backend = backend,
                  .kernel = "pack",
                  .inputs = {plan_.slots[source].desc},
                  .outputs = {packed},
                  .reason = why + " packed, and it is not constant"}});
    return target;
  }

  // Says whether the slot's storage can be handed to the caller, or be the caller's own.
  bool CanBeOutput(int slot, const OutputPolicy& policy) {
    const Slot& result = plan_.slots[slot];
    const Storage& storage = StorageOf(slot);
    if (storage.kind != Kind::kArena ||
        storage.bytes != ExtentOf(result.desc).size() * SizeOf(result.desc.dtype)) {
      return false;
    }
    // If the caller's tensor overlaps an input, the step that writes it must be the last to read
    // that input, and be able to work in place. A chain of in-place steps could start writing
    // earlier. So the step must also be the only one, or permit no alias, as a reorder does not.
    if (std::ranges::count(policy.overlaps, OutputPolicy::Overlap::kNone) ==
            std::ssize(policy.overlaps) ||
        storage.bytes == 0) {
      return true;
    }
    const Step& last = plan_.steps.back();
    if (plan_.slots[last.outputs[0]].storage != result.storage) return false;
    if (plan_.steps.size() > 1 && !last.aliases.empty()) return false;
    return std::ranges::all_of(last.inputs, [&](int input) {
      const Storage& read = StorageOf(input);
      if (read.kind != Kind::kInput) return true;
      const OutputPolicy::Overlap overlap = policy.overlaps[read.index];
      return overlap == OutputPolicy::Overlap::kNone ||
             (overlap == OutputPolicy::Overlap::kSameStart && MayOverwrite(plan_, last, 0, input));
    });
  }

  const Graph& graph_;
  const CompileContext& context_;
  FoldFunction fold_;
  Plan& plan_;
  // For each value, these give the slots that hold it, and how many of its readers are still to
  // come.
  std::vector<std::vector<int>> copies_;
  std::vector<int> uses_left_;
  // These say why fused nodes were split again. `explain` shows them on the next step that is
  // added.
  std::vector<std::string> splits_;
};

}  // namespace

std::shared_ptr<Plan> PlanSteps(const Graph& graph, std::span<const Tensor* const> inputs,
                                const OutputPolicy& outputs, const CompileContext& context,
                                const FoldFunction& fold) {
  CheckSupported(graph, context.registry);
  auto plan = std::make_shared<Plan>();
  Planner planner(graph, context, *plan, fold);
  for (int i = 0; i < std::ssize(inputs); ++i) planner.AddInput(i, inputs[i]->desc());
  for (const int id : graph.order()) planner.AddNode(graph.node(id));
  for (const Value output : graph.outputs()) planner.AddOutput(output, outputs);
  return plan;
}

std::shared_ptr<Plan> PlanOneOp(const Problem& problem, const std::string& name,
                                const Candidates& candidates, const OutputPolicy& outputs,
                                const CompileContext& context) {
  Graph graph;
  for (size_t i = 0; i < problem.inputs.size(); ++i)
    graph.AddInput(problem.inputs[i].type(), name, problem.constants[i]);
  GraphNode& node = graph.AddNode(problem.op, graph.inputs(), problem.outputs, name);
  node.needs_exact = problem.needs_exact;

  auto plan = std::make_shared<Plan>();
  Planner planner(graph, context, *plan);
  for (int i = 0; i < std::ssize(problem.inputs); ++i) planner.AddInput(i, problem.inputs[i]);
  planner.TryNode(node, candidates);
  for (const Value output : node.outputs) planner.AddOutput(output, outputs);
  PlanMemory(*plan);
  return plan;
}

}  // namespace oarlock::internal
