#include "oarlock/framework/runtime/prepared_kernel.h"

#include <algorithm>

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {
namespace {

std::shared_ptr<Guard> MakeGuard(const Problem& problem, const Kernel& kernel, Contract& contract,
                                 const CompileContext& context) {
  auto guard = std::make_shared<Guard>();
  guard->conditions = std::move(contract.conditions);
  Problem same = problem;  // The fallback gets the inputs in the layouts that the kernel wanted.
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    if (problem.constants[i].defined()) continue;
    same.inputs[i].layout = contract.inputs[i];
    if (contract.packings[i]) guard->packed_inputs.push_back(i);
  }
  guard->compile_fallback = [same, &kernel, context](const std::string& name,
                                                     const OutputPolicy& outputs) {
    return PlanOneOp(same, name, FallbacksOf(context.registry, kernel), outputs, context);
  };
  return guard;
}

std::shared_ptr<const Tensor> PackedConstant(const Tensor& constant, const Layout& layout,
                                             const Packing& packing, const std::string& backend,
                                             DerivedConstants& weights) {
  const bool as_it_lies = Equivalent(constant.desc(), layout);
  bool is_new = false;
  auto packed = weights.Get(
      {{TensorKey(constant)}, StrCat("packed by ", backend, ": ", packing.format)}, [&] {
        Tensor result = Tensor::Empty(DType::kU8, {packing.bytes});
        packing.pack(as_it_lies ? constant : constant.CopyTo(layout), result.mutable_raw());
        is_new = true;
        return result;
      });
  // The packed copy can stand in for the source only if it has every byte of it.
  EvictableMemory* source = TensorAccess::Evictable(constant);
  if (is_new && source != nullptr && packing.unpack && as_it_lies &&
      !MayOverlapItself(constant.desc()) &&
      constant.size() * SizeOf(constant.dtype()) == std::ssize(source->bytes())) {
    source->Evict([packed, unpack = packing.unpack](std::byte* to) { unpack(packed->raw(), to); });
  }
  return packed;
}

std::shared_ptr<const Tensor> ConstantInLayout(const Tensor& constant, const TensorDesc& wanted,
                                               DerivedConstants& weights) {
  if (Equivalent(constant.desc(), wanted.layout))
    return std::make_shared<const Tensor>(TensorAccess::View(constant, wanted));
  return weights.Get({.sources = {TensorKey(constant)}, .op = KeyOf(Reorder::To(wanted.layout))},
                     [&] { return constant.CopyTo(wanted.layout); });
}

}  // namespace

PreparedKernel PrepareKernel(const Problem& problem, const Candidates& candidates,
                             const CompileContext& context) {
  Resolution resolution = Resolve(context.registry, context.options, problem, candidates);
  PreparedKernel result{problem.op, resolution.kernel, std::move(resolution.refusals)};
  if (result.kernel == nullptr) return result;

  Contract& contract = resolution.contract;
  result.held.assign(contract.held.begin(), contract.held.end());
  result.inputs.reserve(problem.inputs.size());
  result.constants.resize(problem.inputs.size());
  if (!contract.conditions.empty()) {
    // After the kernel has run, its fallback must still find the inputs.
    if (contract.conditions.afterwards) contract.aliases.clear();
    result.guard = MakeGuard(problem, *result.kernel, contract, context);
  }
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const TensorDesc& wanted =
        result.inputs.emplace_back(problem.inputs[i].type(), contract.inputs[i]);
    const Tensor& constant = problem.constants[i];
    if (!constant.defined()) continue;
    const std::optional<Packing> packing = std::exchange(contract.packings[i], std::nullopt);
    result.constants[i] = packing ? PackedConstant(constant, wanted.layout, *packing,
                                                   result.kernel->backend, context.weights)
                                  : ConstantInLayout(constant, wanted, context.weights);
    EvictableMemory* memory = TensorAccess::Evictable(*result.constants[i]);
    if (memory != nullptr && !contract.is_view) result.held.push_back(memory->Pin());
  }
  for (size_t i = 0; i < problem.outputs.size(); ++i)
    result.outputs.emplace_back(problem.outputs[i], contract.outputs[i]);
  result.implementation = std::move(contract.implementation);
  result.is_view = contract.is_view;
  result.run = std::move(contract.run);
  result.packings = std::move(contract.packings);
  result.aliases = std::move(contract.aliases);
  result.scratch_bytes = contract.scratch_bytes;
  return result;
}

PreparedKernel PackingKernel(const PreparedKernel& reader, int input) {
  const Packing packing = reader.packings[input].value_or(Packing());
  return {.op = Reorder{},
          .kernel = reader.kernel,
          .run = [pack = packing.pack](
                     ExecutionContext& c) { pack(c.input(0), c.output(0).mutable_raw()); },
          .inputs = {reader.inputs[input]},
          .outputs = {TensorDesc({DType::kU8, {packing.bytes}}, Layout({1}))},
          .constants = {nullptr},
          .packings = {std::nullopt}};
}

bool MayOverwrite(const PreparedKernel& kernel, int output, int input) {
  return std::ranges::count(kernel.aliases, std::pair(output, input)) > 0 &&
         !kernel.packings[input] && kernel.inputs[input].type() == kernel.outputs[output].type() &&
         Equivalent(kernel.inputs[input], kernel.outputs[output].layout);
}

bool NeedsSameSteps(const PreparedKernel& a, const PreparedKernel& b) {
  const auto is_packed = [](const std::optional<Packing>& packing) { return packing.has_value(); };
  const auto guards_packed = [](const PreparedKernel& kernel) {
    return kernel.guard != nullptr && !kernel.guard->packed_inputs.empty();
  };
  return (a.kernel == nullptr) == (b.kernel == nullptr) && a.is_view == b.is_view &&
         std::ranges::equal(a.packings, b.packings, {}, is_packed, is_packed) &&
         guards_packed(a) == guards_packed(b);
}

}  // namespace oarlock::internal
