#include "oarlock/framework/runtime/eager.h"

#include "oarlock/framework/passes/optimize.h"
#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/session.h"

namespace oarlock {
namespace {

using internal::Delivery;

// A network has a plan for each distinct call, so there are more of them than in a Session.
constexpr int kDefaultPlans = 1024;

Delivery::Overlap OverlapOf(const Tensor& a, const Tensor& b) {
  const auto bounds = [](const Tensor& t) {
    const internal::Extent extent = internal::ExtentOf(t.desc());
    const auto origin = reinterpret_cast<intptr_t>(t.raw());
    return std::pair(origin + extent.begin * SizeOf(t.dtype()),
                     origin + extent.end * SizeOf(t.dtype()));
  };
  const auto [a_begin, a_end] = bounds(a);
  const auto [b_begin, b_end] = bounds(b);
  if (a_end <= b_begin || b_end <= a_begin) return Delivery::Overlap::kNone;
  return a.raw() == b.raw() ? Delivery::Overlap::kSameStart : Delivery::Overlap::kOther;
}

// For an op whose shape depends on its data.
Session InStages(const internal::Executor& executor, const Op& op,
                 const std::vector<Tensor>& inputs) {
  Program program;
  for (size_t i = 0; i < inputs.size(); ++i)
    program.Input({internal::StrCat("input ", i), inputs[i].dtype()});
  for (const Value output : program.AddMany(op, program.data().inputs, "result"))
    program.Output("", output);
  return {std::move(program), executor.shared_registry(), executor.options()};
}

}  // namespace

Eager::Eager(std::shared_ptr<const Registry> registry, const Options& options)
    : executor_(internal::CatchingBadAlloc([&] {
        return std::make_shared<internal::Executor>(std::move(registry), options, kDefaultPlans);
      })) {}

std::string& Eager::NewKey() {
  thread_local std::string key;
  key.clear();
  return key;
}

std::shared_ptr<const internal::Plan> Eager::PlanFor(std::string& key, FunctionRef<Op()> make_op,
                                                     Addresses inputs, const Tensor* target) const {
  internal::AppendKey(key, 2 * inputs.size() + (target != nullptr ? 1 : 0));
  if (target != nullptr) {
    internal::AppendTensorKey(key, *target);
    for (const Tensor* input : inputs) key += static_cast<char>(OverlapOf(*target, *input));
  }

  const auto make_graph = [&] {
    const Op op = make_op();
    OARLOCK_ENFORCE(target == nullptr || op.model().arity().outputs == 1, op.name(),
                    " has several outputs");
    internal::Graph graph(executor_->registry(), executor_->options().max_tensor_bytes);
    for (size_t i = 0; i < inputs.size(); ++i)
      graph.AddInput(*inputs[i], internal::StrCat("input ", i));
    for (const Value output : graph.Add(op, graph.inputs(), "result")) graph.AddOutput(output);
    internal::DropDeadNodes(graph);  // Such as the forward op of a gradient.
    return graph;
  };
  const auto make_delivery = [&] {
    if (target == nullptr) return Delivery{.mode = Delivery::Mode::kAsComputed};
    OARLOCK_ENFORCE(!internal::MayOverlapItself(target->desc()), "cannot write to ", target->desc(),
                    ": its elements overlap");
    Delivery delivery{.mode = Delivery::Mode::kInto, .target = target->desc()};
    for (const Tensor* input : inputs) delivery.overlaps.push_back(OverlapOf(*target, *input));
    return delivery;
  };
  internal::AppendInputKeys(key, inputs);
  try {
    return executor_->PlanFor(0, key, [&](const internal::Planning& planning) {
      return BuildPlan(make_graph(), inputs, make_delivery(), planning);
    });
  } catch (const internal::ValueNeeded&) {
    return nullptr;
  }
}

std::vector<Tensor> Eager::Invoke(std::string& key, FunctionRef<Op()> make_op,
                                  Addresses inputs) const {
  return internal::CatchingBadAlloc([&] {
    std::vector<Tensor> outputs;
    if (const auto plan = PlanFor(key, make_op, inputs, nullptr)) {
      executor_->Run(*plan, inputs, outputs);
      return outputs;
    }
    std::vector<Tensor> tensors;
    for (const Tensor* input : inputs) tensors.push_back(*input);
    return InStages(*executor_, make_op(), tensors).Run(tensors);
  });
}

void Eager::InvokeInto(std::string& key, FunctionRef<Op()> make_op, Addresses inputs,
                       Tensor& output) const {
  OARLOCK_ENFORCE(output.defined() && !output.is_constant(),
                  "the output must be defined, and not constant");
  internal::CatchingBadAlloc([&] {
    std::vector<Tensor> outputs = {output};
    const auto plan = PlanFor(key, make_op, inputs, &output);
    OARLOCK_ENFORCE(plan != nullptr, "the shape of the result depends on the data: use Call");
    executor_->Run(*plan, inputs, outputs);
  });
}

std::vector<Tensor> Eager::CallMany(const Op& op, const std::vector<Tensor>& inputs) const {
  return Invoke(KeyOf(op), [&] { return op; }, internal::Addresses(inputs));
}

void Eager::CallManyInto(Tensor& output, const Op& op, const std::vector<Tensor>& inputs) const {
  InvokeInto(KeyOf(op), [&] { return op; }, internal::Addresses(inputs), output);
}

std::vector<Tensor> Eager::CallByName(std::string_view op, const std::vector<Tensor>& inputs,
                                      const AttributeMap& attributes) const {
  std::string& key = NewKey();
  // Where a call by type has the type's address.
  internal::AppendKey(key, uintptr_t{attributes.size()});
  internal::AppendKey(key, op);
  for (const auto& [name, value] : attributes) {
    internal::AppendKey(key, name);
    value.AppendTo(key);
  }
  return Invoke(
      key, [&] { return executor_->registry().MakeOp(op, attributes); },
      internal::Addresses(inputs));
}

std::vector<StepInfo> Eager::Explain(const Op& op, const std::vector<Tensor>& inputs) const {
  return internal::CatchingBadAlloc([&] {
    const auto plan = PlanFor(KeyOf(op), [&] { return op; }, internal::Addresses(inputs), nullptr);
    if (plan == nullptr) return InStages(*executor_, op, inputs).Explain(inputs);
    std::vector<StepInfo> steps;
    std::vector<StepInfo::Source> sources = internal::InputSources(inputs.size());
    AppendSteps(*plan, sources, steps);
    return steps;
  });
}

}  // namespace oarlock
