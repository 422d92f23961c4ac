#include "oarlock/framework/runtime/planner.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/ops/tensor/slice.h"
#include "oarlock/framework/runtime/kernel_choice.h"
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

std::string Reasons(const PreparedKernel& none) {
  std::string reasons = "every kernel declined";
  for (const Refusal& refusal : none.declined) {
    reasons += StrCat("; ", refusal.backend, "/", refusal.kernel, ": ", refusal.reason);
  }
  return reasons;
}

// The planner takes each decision on shapes or layouts by way of one of these, so that the shape
// program checks it for new shapes.
constexpr auto kIsEmpty = [](const auto& tensor) { return tensor.dims.Contains(0); };
constexpr auto kHasElements = [](const auto& tensor) { return !tensor.dims.Contains(0); };
constexpr auto kLiesAs = [](const TensorDesc& tensor, const TensorDesc& wanted) {
  return Equivalent(tensor, wanted.layout);
};
constexpr auto kLiesOtherwise = [](const TensorDesc& tensor, const TensorDesc& wanted) {
  return !Equivalent(tensor, wanted.layout);
};
constexpr auto kRowMajor = [](const TensorType& type) {
  return TensorDesc(type, Layout::RowMajor(type.dims));
};

constexpr auto kCanViewSlice = [](const KeyedOp& slice, const TensorDesc& x) {
  const Dims steps = SelectionOf(slice.op.As<Slice>(), x.dims).steps;
  return !x.layout.blocked() && std::ranges::all_of(steps, [](int64_t step) { return step > 0; });
};
constexpr auto kStartOfSlice = [](const KeyedOp& slice, const TensorDesc& x) -> int64_t {
  return x.layout.Offset(SelectionOf(slice.op.As<Slice>(), x.dims).starts) * SizeOf(x.dtype);
};
constexpr auto kViewOfSlice = [](const KeyedOp& slice, const TensorDesc& x) {
  const Selection taken = SelectionOf(slice.op.As<Slice>(), x.dims);
  Dims strides = x.layout.strides();
  for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= taken.steps[axis];
  return TensorDesc({x.dtype, taken.counts}, Layout(strides));
};

// Walks a graph in order, and keeps track of the layouts in which each value exists so far.
class Planner {
 public:
  Planner(const Graph& graph, ShapeRecorder& shapes, const CompileContext& context,
          Executable& code, const PlanningTraits& traits)
      : graph_(graph),
        shapes_(shapes),
        context_(context),
        code_(code),
        open_dims_(traits.open_dims),
        fold_(traits.fold),
        views_slices_(traits.views_slices),
        copies_(graph.num_values()),
        uses_left_(graph.CountUses()) {}

  void AddInput(int index, const TensorDesc& desc) {
    const Value value = graph_.inputs()[index];
    const GraphValue& info = graph_[value];
    Executable::Input& input = code_.inputs.emplace_back(
        Executable::Input{.type = TypeVariable(info, shapes_),
                          .constant = ConstantVariable(info, shapes_),
                          .constant_id = TensorAccess::ConstantId(info.constant)});
    if (input.constant) return;
    input.desc = shapes_.Intern(desc, input.type.varies);
    copies_[value.id] = {
        NewSlot(Storage{.kind = Kind::kInput, .index = index, .desc = input.desc})};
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

  // Makes the value the next output, after a reorder or a copy if the policy needs one.
  void AddOutput(Value value, const OutputPolicy& policy) {
    const int index = static_cast<int>(code_.outputs.size());
    int slot = Copies(value)[0];
    const Kind kind = StorageOf(slot).kind;
    if (policy.mode == OutputPolicy::Mode::kAsComputed && !code_.slots[slot].offset &&
        (kind == Kind::kInput || kind == Kind::kConstant)) {
      return code_.outputs.push_back(slot);
    }
    const Variable<TensorDesc> wanted = DescOfOutput(value, index, policy);
    if (kind != Kind::kConstant) slot = InLayout(value, wanted, "the caller wants the output");
    while (!CanBeOutput(slot, policy))
      slot = AddReorder(slot, wanted, graph_[value].name, kNeedsOwnMemory);
    code_.slots[slot].desc = wanted;
    StorageOf(slot).kind = Kind::kOutput;
    StorageOf(slot).index = index;
    code_.outputs.push_back(slot);
  }

  // Adds the step for a node, after the reorders that its kernel needs. It returns false for a
  // fused node that every candidate declined.
  bool TryNode(const GraphNode& node, const Candidates& candidates) {
    const KernelRequest request = RequestFor(node, candidates);
    if (NeedsNoKernel(node, request) || ViewsSlice(node, request)) return true;
    const std::string& name = graph_[node.outputs[0]].name;
    const KernelChoice choice = Choose(request, name, /*optional=*/node.replaced.has_value());
    const PreparedKernel& kernel = shapes_[choice.kernel];
    if (kernel.kernel == nullptr) {
      splits_.push_back(
          StrCat(node.provenance.patterns.back(), ": split again, as ", Reasons(kernel)));
      return false;
    }

    std::vector<int> inputs(node.inputs.size());
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value input = graph_.Current(node.inputs[i]);
      inputs[i] = Copies(input)[0];
      if (request.constants[i]) continue;
      const std::string why = StrCat(node.op.name(), " ", Quoted(name), " wants input ", i);
      inputs[i] = InLayout(input, choice.inputs[i], why);
      if (!kernel.packings[i]) continue;
      if (kernel.guard) inputs.push_back(inputs[i]);  // See Guard::packed_inputs.
      inputs[i] = AddPacking(inputs[i], choice.kernel, i, graph_[input].name, why);
    }

    if (kernel.is_view) {
      copies_[node.outputs[0].id] = {NewView(inputs[0], choice)};
      return true;
    }
    Step& step = AddStep(choice.kernel, std::move(inputs), choice.outputs, name);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      copies_[node.outputs[i].id] = {step.outputs[i]};
    step.provenance = node.provenance;
    std::vector<std::string>& not_fused = step.provenance.not_fused;
    not_fused.insert(not_fused.begin(), splits_.begin(), splits_.end());
    splits_.clear();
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

  KernelRequest RequestFor(const GraphNode& node, const Candidates& candidates) {
    KernelRequest request{
        .op = OpVariable(node, shapes_), .needs_exact = node.needs_exact, .candidates = candidates};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value input = graph_.Current(node.inputs[i]);
      const int slot = Copies(input)[0];
      request.inputs.push_back(code_.slots[slot].desc);
      request.constants.push_back(StorageOf(slot).constant);
      if (uses_left_[input.id] == 1 && StorageOf(slot).kind == Kind::kArena)
        request.expendable.push_back(i);
    }
    for (const Value output : node.outputs)
      request.outputs.push_back(TypeVariable(graph_[output], shapes_));
    if (request.outputs[0].varies) request.open_dims = open_dims_;
    return request;
  }

  // Gives the outputs their slots and returns true if they need no kernel, because they are empty
  // or constant.
  bool NeedsNoKernel(const Node& node, const KernelRequest& request) {
    const auto has_elements = [&](auto output) { return shapes_.Assume(kHasElements, output); };
    if (std::ranges::none_of(request.outputs, has_elements)) {
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        shapes_.Assume(kIsEmpty, request.outputs[i]);
        copies_[node.outputs[i].id] = {
            NewSlot(Storage{.desc = shapes_.Derive(kRowMajor, request.outputs[i])})};
      }
      return true;
    }
    const auto is_fixed = [](AnyVariable constant) { return constant && !constant.varies; };
    if (!fold_ || request.outputs.size() > 1 || request.outputs[0].varies ||
        !std::ranges::all_of(request.constants, is_fixed))
      return false;
    const Problem problem = ProblemOf(request, shapes_.binding());
    const std::vector<Tensor> folded = fold_(node.op, problem.constants, problem.outputs);
    if (folded.empty()) return false;
    copies_[node.outputs[0].id] = {NewConstantSlot(shapes_.Intern(folded[0], /*varies=*/false))};
    return true;
  }

  // Makes the output of a slice a view of its input and returns true, if that can be done.
  bool ViewsSlice(const GraphNode& node, const KernelRequest& request) {
    if (!views_slices_ || node.op.TryAs<Slice>() == nullptr || request.constants[0]) return false;
    const Slot source = code_.slots[Copies(graph_.Current(node.inputs[0]))[0]];
    if (!shapes_.Assume(kCanViewSlice, request.op, source.desc)) return false;
    Variable<int64_t> offset = shapes_.Derive(kStartOfSlice, request.op, source.desc);
    if (source.offset)
      offset = shapes_.Derive([](int64_t a, int64_t b) { return a + b; }, source.offset, offset);
    copies_[node.outputs[0].id] = {NewSlot(
        Slot{shapes_.Derive(kViewOfSlice, request.op, source.desc), source.storage, offset})};
    return true;
  }

  Storage& StorageOf(int slot) { return code_.storages[code_.slots[slot].storage]; }

  int NewSlot(const Slot& slot) {
    code_.slots.push_back(slot);
    return static_cast<int>(code_.slots.size()) - 1;
  }

  // The slot gets a storage of its own, which by default is in the arena.
  int NewSlot(const Storage& storage) {
    code_.storages.push_back(storage);
    return NewSlot(Slot{storage.desc, static_cast<int>(code_.storages.size()) - 1});
  }

  int NewConstantSlot(Variable<Tensor> constant) {
    const auto desc = shapes_.Derive([](const Tensor& tensor) { return tensor.desc(); }, constant);
    return NewSlot(Storage{.kind = Kind::kConstant, .desc = desc, .constant = constant});
  }

  int NewView(int source, const KernelChoice& view) {
    if (StorageOf(source).kind != Kind::kConstant)
      return NewSlot(
          Slot{view.outputs[0], code_.slots[source].storage, code_.slots[source].offset});
    // The kernel has the constant in the layout that it wanted, which may be a copy.
    return NewConstantSlot(shapes_.Derive(
        [](const PreparedKernel& k) { return TensorAccess::View(*k.constants[0], k.outputs[0]); },
        view.kernel));
  }

  // Returns the slots that hold a value. The first has the layout in which it was produced.
  std::vector<int>& Copies(Value value) {
    std::vector<int>& copies = copies_[value.id];
    if (copies.empty()) copies = {NewConstantSlot(ConstantVariable(graph_[value], shapes_))};
    return copies;
  }

  // Asks for a kernel. It is an error if all decline, unless the node is `optional`.
  KernelChoice Choose(const KernelRequest& request, const std::string& name,
                      bool optional = false) {
    KernelChoice choice = ChooseKernel(request, name, shapes_, context_);
    const PreparedKernel& kernel = shapes_[choice.kernel];
    if (kernel.kernel == nullptr && !optional) {
      Fail(ErrorCode::kUnsupported, kernel.op.name(), " ", Quoted(name), " on ",
           Join(ProblemOf(request, shapes_.binding()).inputs), ": ", Reasons(kernel));
    }
    return choice;
  }

  Step& AddStep(Variable<PreparedKernel> kernel, std::vector<int> inputs,
                const std::vector<Variable<TensorDesc>>& outputs, const std::string& name) {
    Step step{.kernel = kernel, .inputs = std::move(inputs), .name = name};
    for (const Variable<TensorDesc> output : outputs)
      step.outputs.push_back(NewSlot(Storage{.desc = output}));
    return code_.steps.emplace_back(std::move(step));
  }

  // Adds a step that copies a slot into another layout, and returns the new slot.
  int AddReorder(int slot, Variable<TensorDesc> wanted, const std::string& name,
                 std::string reason) {
    const Variable<TensorDesc> source = code_.slots[slot].desc;
    if (shapes_.Assume(kIsEmpty, source)) return NewSlot(Storage{.desc = wanted});
    shapes_.Assume(kHasElements, source);
    const KernelChoice choice =
        Choose({.op = shapes_.Derive(
                    [](const TensorDesc& to) { return KeyedOp(Reorder::To(to.layout)); }, wanted),
                .inputs = {source},
                .constants = {StorageOf(slot).constant},
                .outputs = {shapes_.Derive([](const TensorDesc& to) { return to.type(); }, wanted)},
                .open_dims = wanted.varies ? open_dims_ : OpenDims::kNone,
                .candidates = {context_.registry.Kernels(Reorder::kName)}},
               name);
    if ((choice.inputs[0] && !shapes_.Assume(kLiesAs, source, choice.inputs[0])) ||
        !shapes_.Assume(kLiesAs, wanted, choice.outputs[0])) {
      Fail(ErrorCode::kInternal,
           "a reorder kernel must take and give the layouts that it is asked");
    }
    Step& step = AddStep(choice.kernel, {slot}, choice.outputs, name);
    step.reason = std::move(reason);
    return step.outputs[0];
  }

  // Returns a slot that has a value, which is not constant, in exactly this layout. That is a view
  // if a view is enough. Otherwise it is a reorder, which later readers share.
  int InLayout(Value value, Variable<TensorDesc> wanted, const std::string& why) {
    std::vector<int>& copies = Copies(value);
    for (const int slot : copies) {
      const Slot copy = code_.slots[slot];
      if (copy.desc == wanted || shapes_.Assume(kLiesAs, copy.desc, wanted))
        return NewSlot(Slot{wanted, copy.storage, copy.offset});
    }
    // Shapes that can do without the reorder are worth an executable of their own.
    shapes_.Assume(kLiesOtherwise, code_.slots[copies[0]].desc, wanted);
    copies.push_back(AddReorder(copies[0], wanted, graph_[value].name, why));
    return InLayout(value, wanted, why);
  }

  // Adds a step that packs a slot into the format in which `reader` wants this input.
  int AddPacking(int slot, Variable<PreparedKernel> reader, int input, const std::string& name,
                 const std::string& why) {
    const auto kernel = shapes_.Derive(
        [input](const PreparedKernel& k) { return PackingKernel(k, input); }, reader);
    const auto packed =
        shapes_.Derive([](const PreparedKernel& k) { return k.outputs[0]; }, kernel);
    Step& step = AddStep(kernel, {slot}, {packed}, name);
    step.packs = true;
    step.reason = why + " packed, and it is not constant";
    return step.outputs[0];
  }

  Variable<TensorDesc> DescOfOutput(Value value, int index, const OutputPolicy& policy) {
    if (policy.mode == OutputPolicy::Mode::kInto) {
      const TensorKey& target = policy.targets[index];
      const TensorType given{target.dtype, target.dims};
      OARLOCK_ENFORCE(given == graph_[value].type, "the result is ", graph_[value].type,
                      ", but the tensor given for it is ", given);
      return shapes_.Intern(TensorDesc(given, target.layout), /*varies=*/false);
    }
    if (policy.mode == OutputPolicy::Mode::kRowMajor && !code_.appending.contains(index))
      return shapes_.Derive(kRowMajor, TypeVariable(graph_[value], shapes_));
    const Slot& source = code_.slots[Copies(value)[0]];
    return shapes_.Derive(
        [is_part = source.offset ? 1 : 0](const TensorDesc& computed) {
          return is_part == 1 || MayOverlapItself(computed)
                     ? TensorDesc(computed.type(), DenseLike(computed))
                     : computed;
        },
        source.desc);
  }

  // Says whether the slot's storage can be handed to the caller, or be the caller's own.
  bool CanBeOutput(int slot, const OutputPolicy& policy) {
    const Slot& result = code_.slots[slot];
    const Storage& storage = StorageOf(slot);
    if (storage.kind != Kind::kArena || result.offset ||
        !AssumeSameSize(shapes_, storage.desc, result.desc))
      return false;
    // If the caller's tensor overlaps an input, the step that writes it must be the last to read
    // that input, and be able to work in place. A chain of in-place steps could start writing
    // earlier. So the step must also be the only one, or permit no alias, as a reorder does not.
    if (std::ranges::count(policy.overlaps, OutputPolicy::Overlap::kNone) ==
            std::ssize(policy.overlaps) ||
        kIsEmpty(shapes_[result.desc])) {
      return true;
    }
    const Step& last = code_.steps.back();
    if (code_.slots[last.outputs[0]].storage != result.storage) return false;
    if (code_.steps.size() > 1 && !shapes_[last.kernel].aliases.empty()) return false;
    return std::ranges::all_of(last.inputs, [&](int input) {
      const Storage& read = StorageOf(input);
      if (read.kind != Kind::kInput) return true;
      const OutputPolicy::Overlap overlap = policy.overlaps[read.index];
      return overlap == OutputPolicy::Overlap::kNone ||
             (overlap == OutputPolicy::Overlap::kSameStart &&
              AssumeMayOverwrite(code_, shapes_, last, 0, code_.slots[input].storage));
    });
  }

  const Graph& graph_;
  ShapeRecorder& shapes_;
  const CompileContext& context_;
  Executable& code_;
  OpenDims open_dims_;
  FoldFunction fold_;
  bool views_slices_;
  // For each value, these give the slots that hold it, and how many of its readers are still to
  // come.
  std::vector<std::vector<int>> copies_;
  std::vector<int> uses_left_;
  // These say why fused nodes were split again. `explain` shows them on the next step that is
  // added.
  std::vector<std::string> splits_;
};

}  // namespace

void PlanSteps(GraphBuilder& builder, std::span<const Tensor* const> inputs,
               const OutputPolicy& outputs, const CompileContext& context,
               const PlanningTraits& traits, Executable& executable) {
  const Graph& graph = builder.graph();
  CheckSupported(graph, context.registry);
  Planner planner(graph, builder.shapes(), context, executable, traits);
  for (int i = 0; i < std::ssize(inputs); ++i) planner.AddInput(i, inputs[i]->desc());
  for (const int id : graph.order()) planner.AddNode(graph.node(id));
  for (const Value output : graph.outputs()) planner.AddOutput(output, outputs);
}

std::shared_ptr<const Plan> FinishPlan(std::shared_ptr<Executable> executable,
                                       ShapeRecorder shapes) {
  GrantAliases(*executable, shapes);
  auto plan = std::make_shared<Plan>();
  std::tie(executable->shapes, plan->binding) = std::move(shapes).Finish();
  plan->executable = std::move(executable);
  plan->arena = LayOutArena(*plan);
  return plan;
}

std::shared_ptr<const Plan> PlanOneOp(const Problem& problem, const std::string& name,
                                      const Candidates& candidates, const OutputPolicy& outputs,
                                      const CompileContext& context) {
  const CompileScope scope;
  Graph graph;
  for (size_t i = 0; i < problem.inputs.size(); ++i)
    graph.AddInput(problem.inputs[i].type(), name, problem.constants[i]);
  GraphNode& node = graph.AddNode(problem.op, graph.inputs(), problem.outputs, name);
  node.needs_exact = problem.needs_exact;

  auto executable = std::make_shared<Executable>();
  ShapeRecorder shapes;
  Planner planner(graph, shapes, context, *executable, {});
  for (int i = 0; i < std::ssize(problem.inputs); ++i) planner.AddInput(i, problem.inputs[i]);
  planner.TryNode(node, candidates);
  for (const Value output : node.outputs) planner.AddOutput(output, outputs);
  return FinishPlan(std::move(executable), std::move(shapes));
}

}  // namespace oarlock::internal
