#include "oarlock/framework/runtime/runtime.h"

#include <algorithm>
#include <utility>

#include "oarlock/framework/passes/optimize.h"
#include "oarlock/framework/runtime/executor.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

// Returns every name that Options::kernels_off may hold.
std::set<std::string> KernelNames(const Registry& registry) {
  std::set<std::string> names;
  for (const Backend& backend : registry.backends()) names.insert(backend.name);
  for (const std::string& op : registry.OpNames()) {
    for (const Kernel& kernel : registry.Kernels(op)) names.insert(kernel.name);
  }
  return names;
}

}  // namespace

Options ValidatedOptions(const Registry& registry, Options options) {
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
  const auto require_known = [&](const char* option, const auto& names, auto known_names) {
    const std::set<std::string> known =
        names.empty() ? std::set<std::string>() : known_names(registry);
    for (const std::string& name : names)
      require(known.contains(name), option, " names ", Quoted(name), "; use any of ", Join(known));
  };
  require_known("kernels_off", options.kernels_off, KernelNames);
  require_known("passes_off", options.passes_off, PassNames);
  if (options.max_isa != Isa::kAll) FixMaxIsa(options.max_isa);
  if (options.threads == 0) {
    const ThreadPool& pool = options.thread_pool ? *options.thread_pool : BuiltinPool();
    options.threads = std::clamp(pool.threads(), 1, kMaxThreads);
  }
  return options;
}

Runtime::Runtime(std::shared_ptr<const Registry> registry, const Options& options,
                 int default_capacity, std::shared_ptr<WeightStore> weights)
    : registry_(std::move(registry)),
      weights_(std::move(weights)),
      plans_(options.plan_cache_capacity.value_or(default_capacity)) {
  OARLOCK_ENFORCE(registry_ != nullptr, "the registry is null");
  options_ = ValidatedOptions(*registry_, options);
  onednn_switch_ = std::exchange(options_.onednn_switch, nullptr);
  if (!onednn_switch_) return;
  Options other = options_;
  other.use_onednn = !options_.use_onednn;
  switched_ = std::make_unique<Runtime>(registry_, other, default_capacity, weights_);
}

void Runtime::Forget(const Tensor& constant) {
  plans_.Forget(TensorAccess::ConstantId(constant));
  if (switched_ != nullptr) switched_->Forget(constant);
}

const StagedProgram& Runtime::Body(const std::shared_ptr<const Program>& body) {
  const std::scoped_lock lock(bodies_mutex_);
  return bodies_.try_emplace(body, *body, /*is_loop_body=*/true).first->second;
}

void Runtime::Run(const Plan& plan, std::span<const Tensor* const> inputs,
                  std::vector<Tensor>& outputs, const StepObserver* observer,
                  const std::function<bool()>& cancelled) {
  const ThreadScope threads = UseThreads();
  const int64_t needed = plan.arena->bytes;
  if (needed == 0) return Execute(plan, inputs, outputs, nullptr, observer, cancelled);
  const ObjectPool<Arena>::Lease arena(arenas_);
  if (arena->bytes < needed) {
    // The arena doubles, within a limit, so that growing shapes seldom move it. Pages that no plan
    // has reached take no memory.
    constexpr int64_t kMostHeadroom = 64 << 20;
    const int64_t bytes = std::clamp(2 * arena->bytes, needed, needed + kMostHeadroom);
    *arena = {};  // The old memory is freed first, so that the two never exist together.
    *arena = {Allocate(bytes), bytes};
  }
  Execute(plan, inputs, outputs, arena->memory.get(), observer, cancelled);
}

}  // namespace oarlock::internal
