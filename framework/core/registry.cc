#include "oarlock/framework/core/registry.h"

#include <algorithm>
#include <atomic>

namespace oarlock {

using internal::Quoted;

namespace {

struct Additions {
  std::vector<void (*)(Registry&)> ops;
  std::vector<void (*)(Registry&)> kernels;
  std::atomic<bool> frozen = false;
};

Additions& RecordedAdditions() {
  static Additions additions;
  return additions;
}

}  // namespace

bool internal::RecordAddition(void (*add)(Registry&), bool is_kernel) {
  Additions& all = RecordedAdditions();
  OARLOCK_ENFORCE(!all.frozen, "the default registry is already in use: add to BuiltinRegistry()");
  (is_kernel ? all.kernels : all.ops).push_back(add);
  return true;
}

void internal::ApplyAdditions(Registry& registry, bool with_kernels) {
  Additions& all = RecordedAdditions();
  // All ops are added before any kernel, because source files are initialised in no fixed order.
  for (const auto add : all.ops) add(registry);
  if (!with_kernels) return;
  all.frozen = true;
  for (const auto add : all.kernels) add(registry);
}

void Registry::AddBackend(Backend backend) {
  OARLOCK_ENFORCE(std::ranges::find(backends_, backend.name, &Backend::name) == backends_.end(),
                  "backend ", Quoted(backend.name), " is already registered");
  backends_.push_back(std::move(backend));
}

void Registry::AddOp(const Op& prototype) {
  OARLOCK_ENFORCE(ops_.emplace(prototype.name(), Entry{prototype, {}}).second, "op ",
                  Quoted(prototype.name()), " is already registered");
}

void Registry::AddKernel(Kernel kernel) {
  const std::string what = "kernel " + Quoted(kernel.name) + " of op " + Quoted(kernel.op);
  OARLOCK_ENFORCE(HasOp(kernel.op), what, ": register the op first");
  OARLOCK_ENFORCE(kernel.prepare && !kernel.dtypes.empty(), what, " needs a function and a dtype");
  std::vector<Kernel>& kernels = ops_.find(kernel.op)->second.kernels;
  for (const Kernel& other : kernels) {
    OARLOCK_ENFORCE(
        other.backend != kernel.backend || other.name != kernel.name ||
            std::ranges::find_first_of(other.dtypes, kernel.dtypes) == other.dtypes.end(),
        what, " is already registered for backend ", Quoted(kernel.backend));
  }
  kernel.priority = kernel.priority.value_or(FindBackend(kernel.backend).priority);
  // A mere fallback goes before its equals, so that an op's reference kernel stays its last.
  const auto lower = std::ranges::find_if(kernels, [&](const Kernel& other) {
    return kernel.is_only_fallback ? other.priority <= kernel.priority
                                   : other.priority < kernel.priority;
  });
  kernels.insert(lower, std::move(kernel));
}

void Registry::AddPattern(Pattern pattern) {
  const std::string what = "pattern " + Quoted(pattern.name);
  OARLOCK_ENFORCE(!pattern.name.empty() && pattern.rewrite, what, " needs a name and a rewrite");
  internal::CheckPattern(pattern, [&](std::string_view op) { return HasOp(op); });
  for (const Pattern& other : patterns_) {
    OARLOCK_ENFORCE(other.name != pattern.name || other.backend != pattern.backend, what,
                    " is already registered");
  }
  const auto rank = [&](const Pattern& p) {
    return std::pair(p.priority, p.backend.empty() ? 0 : FindBackend(p.backend).priority);
  };
  const auto own = rank(pattern);
  const auto lower =
      std::ranges::find_if(patterns_, [&](const Pattern& p) { return rank(p) < own; });
  patterns_.insert(lower, std::move(pattern));
}

const Registry::Entry& Registry::Find(std::string_view op) const {
  const auto found = ops_.find(op);
  if (found == ops_.end()) Fail(ErrorCode::kUnsupported, "no op ", Quoted(op), " is registered");
  return found->second;
}

Op Registry::MakeOp(std::string_view name, const AttributeMap& attributes) const {
  const Op& prototype = Find(name).prototype;
  return attributes.empty() ? prototype : prototype.With(attributes);
}

std::vector<std::string> Registry::OpNames() const {
  std::vector<std::string> names;
  names.reserve(ops_.size());
  for (const auto& [name, entry] : ops_) names.push_back(name);
  return names;
}

const std::vector<Kernel>& Registry::Kernels(std::string_view op) const { return Find(op).kernels; }

const Backend& Registry::FindBackend(std::string_view name) const {
  const auto found = std::ranges::find(backends_, name, &Backend::name);
  OARLOCK_ENFORCE(found != backends_.end(), "no backend ", Quoted(name), " is registered");
  return *found;
}

}  // namespace oarlock
