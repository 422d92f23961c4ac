#include "oarlock/framework/core/resolver.h"

#include <algorithm>
#include <span>

namespace oarlock::internal {
namespace {

bool Takes(const Kernel& kernel, DType dtype) {
  return std::ranges::find(kernel.dtypes, dtype) != kernel.dtypes.end();
}

bool IsOff(const Options& options, std::string_view name) {
  return std::ranges::count(options.kernels_off, name) > 0;
}

// A kernel's mistakes show here, with its name, and not later as a stray write.
void CheckContract(const Kernel& kernel, const Problem& problem, const Contract& contract) {
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) Fail(ErrorCode::kInternal, "kernel ", kernel.backend, "/", kernel.name, " ", fault);
  };
  require(contract.is_view || contract.run, "gave no function to run");
  require(contract.scratch_bytes >= 0, "asked for a negative amount of scratch");
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    require(contract.inputs[i].strides().size() == problem.inputs[i].rank(),
            "wants a layout of the wrong rank");
  }
  for (size_t i = 0; i < problem.outputs.size(); ++i) {
    const Geometry output{problem.outputs[i].dims, contract.outputs[i]};
    require(output.layout.strides().size() == output.rank(), "gives a layout of the wrong rank");
    require(contract.is_view || !MayOverlapItself(output), "gives a layout that overlaps itself");
  }
  for (const auto& [output, input] : contract.aliases) {
    require(static_cast<size_t>(output) < problem.outputs.size() &&
                static_cast<size_t>(input) < problem.inputs.size(),
            "permits an alias of a tensor that it does not have");
  }
  for (const auto& [input, range] : contract.conditions.ranges) {
    require(static_cast<size_t>(input) < problem.inputs.size() &&
                (problem.inputs[input].dtype == DType::kF32 ||
                 problem.inputs[input].dtype == DType::kBF16),
            "limits the values of something that is not an f32 or bf16 input");
  }
}

// Checks the conditions on constant inputs now, and removes them from the contract. If one does not
// hold, the kernel has declined.
void CheckConstants(const Problem& problem, Contract& contract) {
  std::erase_if(contract.conditions.ranges, [&](const std::pair<int, ValueRange>& condition) {
    const auto& [input, allowed] = condition;
    const Tensor& constant = problem.constants[input];
    if (!constant.defined()) return false;
    // The range is kept, so that a new shape does not scan the weights again.
    const auto scan = [&] {
      const auto [low, high, tiniest] = RangeOf(constant);
      return Tensor::FromVector<float>({3}, {low, high, tiniest});
    };
    const auto* known =
        contract.held.emplace_back(Derive(problem.derived, "range", constant, scan))->raw<float>();
    if (!allowed.Contains({known[0], known[1], known[2]})) {
      contract.declined =
          StrCat("input ", input, " holds a value for which it is not right: a NaN",
                 ", or one that is tiny or outside [", allowed.low, ", ", allowed.high, "]");
    }
    return true;
  });
}

// Whether a later kernel would take the calls whose data this one is not right for.
bool HasFallback(const Registry& registry, const Options& options, const Problem& problem,
                 const Kernel& kernel) {
  const Candidates rest = FallbacksOf(registry, kernel);
  // A reference kernel takes every problem, so it need not be prepared before it is needed.
  return !rest.kernels.empty() &&
         (std::ranges::any_of(rest.kernels,
                              [&](const Kernel& other) {
                                return IsReferenceFor(registry, other, KeyDType(problem));
                              }) ||
          Resolve(registry, options, problem, rest).kernel != nullptr);
}

// Prepares the kernel, and checks its answer.
Contract Ask(const Registry& registry, const Options& options, const Problem& problem,
             const Kernel& kernel) {
  if (!Takes(kernel, KeyDType(problem))) return {StrCat("does not take ", KeyDType(problem))};
  if (!HasDType(registry.FindBackend(kernel.backend), KeyDType(problem)))
    return {StrCat("this CPU lacks its instructions for ", KeyDType(problem))};
  PrepareContext context(problem, options, registry);
  Contract contract = std::move(kernel.prepare(context).contract());
  if (contract.declined) return contract;
  CheckContract(kernel, problem, contract);
  CheckConstants(problem, contract);
  if (!contract.declined && !contract.conditions.empty() &&
      !HasFallback(registry, options, problem, kernel))
    contract.declined = "it is right for some values only, and no kernel would take the others";
  return contract;
}

}  // namespace

Resolution Resolve(const Registry& registry, const Options& options, const Problem& problem,
                   const Candidates& candidates) {
  Resolution result;
  for (const Kernel& kernel : candidates.kernels) {
    const auto takes = [&](const Kernel& other) { return Takes(other, KeyDType(problem)); };
    if (kernel.is_only_fallback &&
        (!takes(kernel) || std::any_of(&kernel + 1, &candidates.kernels.back() + 1, takes)))
      continue;
    const Backend& backend = registry.FindBackend(kernel.backend);
    std::string reason = backend.disabled ? backend.disabled(options, kernel.op) : "";
    const bool last_resort = kernel.is_only_fallback ||
                             (candidates.is_fallback && &kernel == &candidates.kernels.back());
    if (!last_resort && (IsOff(options, kernel.name) || IsOff(options, backend.name)))
      reason = "kernels_off names it";
    if (reason.empty() && backend.refusal != nullptr)
      reason = backend.refusal(PrepareContext(problem, options, registry));
    if (reason.empty()) {
      result.contract = Ask(registry, options, problem, kernel);
      if (!result.contract.declined) {
        result.kernel = &kernel;
        break;
      }
      reason = *result.contract.declined;
    }
    result.refusals.push_back({kernel.backend, kernel.name, std::move(reason)});
  }
  return result;
}

Candidates FallbacksOf(const Registry& registry, const Kernel& kernel) {
  return {{&kernel + 1, &registry.Kernels(kernel.op).back() + 1}, /*is_fallback=*/true};
}

bool HasKernel(const Registry& registry, std::string_view op, DType dtype) {
  return registry.HasOp(op) && std::ranges::any_of(registry.Kernels(op), [&](const Kernel& kernel) {
           return Takes(kernel, dtype);
         });
}

bool HasEnabledKernel(const Registry& registry, const Options& options, std::string_view op,
                      DType dtype) {
  return registry.HasOp(op) && std::ranges::any_of(registry.Kernels(op), [&](const Kernel& kernel) {
           if (!Takes(kernel, dtype) || kernel.is_only_fallback) return false;
           const Backend& backend = registry.FindBackend(kernel.backend);
           return HasDType(backend, dtype) && !IsOff(options, kernel.name) &&
                  WhyDisabled(backend, options, op).empty();
         });
}

bool IsReferenceFor(const Registry& registry, const Kernel& kernel, DType dtype) {
  const Backend& backend = registry.FindBackend(kernel.backend);
  return backend.role == Backend::Role::kReference && kernel.priority <= backend.priority &&
         Takes(kernel, dtype);
}

std::string WhyDisabled(const Backend& backend, const Options& options, std::string_view op) {
  if (IsOff(options, backend.name)) return "kernels_off names it";
  return backend.disabled ? backend.disabled(options, op) : "";
}

std::string WhyNotFusible(const Registry& registry, const Options& options, const Backend& backend,
                          std::string_view op, DType dtype) {
  if (!registry.HasOp(op)) return "it is not registered";
  for (const Kernel& kernel : registry.Kernels(op)) {
    const Backend& other = registry.FindBackend(kernel.backend);
    if (other.priority > backend.priority && other.role != Backend::Role::kSelective &&
        Takes(kernel, dtype) && WhyDisabled(other, options, op).empty()) {
      return StrCat("backend ", Quoted(other.name), " comes first");
    }
  }
  return WhyDisabled(backend, options, op);
}

}  // namespace oarlock::internal
