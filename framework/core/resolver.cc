#include "oarlock/framework/core/resolver.h"

#include <algorithm>
#include <set>
#include <span>

#include "oarlock/framework/core/fallback.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

bool Takes(const Kernel& kernel, DType dtype) {
  return std::ranges::find(kernel.dtypes, dtype) != kernel.dtypes.end();
}

constexpr std::string_view kTuned = "tuned";

bool IsOff(const Registry& registry, const Kernel& kernel, const Options& options) {
  return std::ranges::any_of(options.kernels_off, [&](const std::string& name) {
    return name == kernel.name || (name == kTuned && IsTuned(registry, kernel));
  });
}

void CheckKernelNames(const Registry& registry, const Options& options) {
  if (options.kernels_off.empty()) return;
  std::set<std::string_view> names = {kTuned};
  for (const std::string& op : registry.OpNames()) {
    for (const Kernel& kernel : registry.Kernels(op)) names.insert(kernel.name);
  }
  for (const std::string& name : options.kernels_off) {
    if (!names.contains(name))
      Fail(ErrorCode::kInvalidOption, "kernels_off names ", Quoted(name), "; use any of ",
           Join(names));
  }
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
                problem.inputs[input].dtype == DType::kF32,
            "limits the values of something that is not an f32 input");
  }
}

using Candidates = std::span<const Kernel>;

DType KeyDType(const Problem& problem) {
  return problem.inputs.empty() ? problem.outputs[0].dtype : problem.inputs[0].dtype;
}

Resolution ResolveAmong(Candidates candidates, const Registry& registry, const Options& options,
                        const Problem& problem, bool as_fallback);

// Has the candidates in `rest` take the calls whose data the kernel is not right for.
void FallBackTo(Candidates rest, const Registry& registry, const Options& options,
                const Problem& problem, Contract& contract) {
  // They get the inputs as the kernel does.
  Problem same = problem;
  for (size_t i = 0; i < same.inputs.size(); ++i) {
    if (!same.constants[i].defined()) same.inputs[i].layout = contract.inputs[i];
  }
  const auto resolve = [rest, &registry, options, same] {
    return ResolveAmong(rest, registry, options, same, /*as_fallback=*/true);
  };
  // A plain kernel takes every problem, so it need not be asked before it is needed.
  const bool plain = !rest.empty() && rest.back().backend == kNativeBackend &&
                     !IsTuned(registry, rest.back()) && Takes(rest.back(), KeyDType(problem));
  if (!plain && resolve().kernel == nullptr) {
    contract.declined = "it is right for some values only, and no kernel would take the others";
    return;
  }
  AddFallback(problem, contract, [resolve] {
    Resolution next = resolve();
    if (next.kernel == nullptr) Fail(ErrorCode::kUnsupported, "no kernel takes these values");
    return std::move(next.contract);
  });
}

Resolution ResolveAmong(Candidates candidates, const Registry& registry, const Options& options,
                        const Problem& problem, bool as_fallback) {
  const DType dtype = KeyDType(problem);
  Resolution result;
  for (; !candidates.empty(); candidates = candidates.subspan(1)) {
    const Kernel& kernel = candidates.front();
    if (!as_fallback && kernel.priority < problem.least_priority) break;
    const Backend& backend = registry.FindBackend(kernel.backend);
    std::string reason = backend.disabled ? backend.disabled(options, kernel.op) : "";
    const bool last_resort = as_fallback && candidates.size() == 1;
    if (!last_resort && IsOff(registry, kernel, options)) reason = "kernels_off names it";
    if (reason.empty() && !Takes(kernel, dtype)) reason = StrCat("does not take ", dtype);
    if (reason.empty()) {
      PrepareContext context(problem, options, registry);
      Contract contract = std::move(kernel.prepare(context).contract());
      if (!contract.declined) {
        CheckContract(kernel, problem, contract);
        CheckConstants(problem, contract);
      }
      if (!contract.declined && !contract.conditions.empty())
        FallBackTo(candidates.subspan(1), registry, options, problem, contract);
      if (!contract.declined) {
        result.kernel = &kernel;
        result.contract = std::move(contract);
        break;
      }
      reason = *contract.declined;
    }
    result.refusals.push_back({kernel.backend, kernel.name, std::move(reason)});
  }
  return result;
}

}  // namespace

Resolution Resolve(const Registry& registry, const Options& options, const Problem& problem) {
  return ResolveAmong(registry.Kernels(problem.op.name()), registry, options, problem,
                      /*as_fallback=*/false);
}

bool IsTuned(const Registry& registry, const Kernel& kernel) {
  return kernel.priority > registry.FindBackend(kernel.backend).priority;
}

bool HasKernel(const Registry& registry, std::string_view op, DType dtype) {
  return registry.HasOp(op) && std::ranges::any_of(registry.Kernels(op), [&](const Kernel& kernel) {
           return Takes(kernel, dtype);
         });
}

std::string Disowned(const Registry& registry, const Options& options, const Backend& backend,
                     std::string_view op, DType dtype) {
  const auto disabled = [&](const Backend& b) { return b.disabled ? b.disabled(options, op) : ""; };
  if (!registry.HasOp(op)) return "it is not registered";
  for (const Kernel& kernel : registry.Kernels(op)) {
    const Backend& other = registry.FindBackend(kernel.backend);
    if (other.priority > backend.priority && Takes(kernel, dtype) && disabled(other).empty()) {
      return StrCat("backend ", Quoted(other.name), " comes first");
    }
  }
  return disabled(backend);
}

Options SettleOptions(const Registry& registry, Options options) {
  const auto require = [](bool holds, const auto&... message) {
    if (!holds) Fail(ErrorCode::kInvalidOption, message...);
  };
  for (const std::string& op : options.onednn_ops_on) {
    require(registry.HasOp(op), "onednn_ops_on names an unknown op: ", Quoted(op));
  }
  for (const std::string& op : options.onednn_ops_off) {
    require(registry.HasOp(op), "onednn_ops_off names an unknown op: ", Quoted(op));
  }
  require(options.threads >= 0 && options.threads <= kMaxThreads, "threads is ", options.threads,
          "; it must be from 0 to ", kMaxThreads);
  require(options.plan_cache_capacity.value_or(0) >= 0, "plan_cache_capacity must not be negative");
  require(options.max_tensor_bytes > 0, "max_tensor_bytes must be positive");
  CheckKernelNames(registry, options);
  FixMaxIsa(options.max_isa);
  if (options.threads == 0) {
    const ThreadPool& pool = options.thread_pool ? *options.thread_pool : BuiltinPool();
    options.threads = std::clamp(pool.threads(), 1, kMaxThreads);
  }
  return options;
}

}  // namespace oarlock::internal
