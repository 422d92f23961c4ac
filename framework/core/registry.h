#ifndef OARLOCK_FRAMEWORK_CORE_REGISTRY_H_
#define OARLOCK_FRAMEWORK_CORE_REGISTRY_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/core/op.h"
#include "oarlock/framework/core/pattern.h"
#include "oarlock/platform/options.h"

namespace oarlock {

// A family of kernels that are turned on and off together.
struct Backend {
  std::string name;
  // Kernels of a backend with a higher priority are asked first.
  int priority = 0;
  // Says why the options rule this backend out for an op, or gives "" if they do not. It may be
  // left unset.
  std::function<std::string(const Options&, std::string_view op)> disabled;

  enum class Role : uint8_t {
    // It is the usual home of its ops, so patterns of lower backends leave those ops alone.
    kGeneral,
    // Its kernels take only the problems on which they are fastest, so it keeps no pattern away.
    kSelective,
    // Its kernels take every problem. They fold constants, and are the last fallback.
    kReference,
  };
  Role role = Role::kGeneral;
  // Whether its convolutions and matmuls honour Precision::kBF16.
  bool multiplies_bf16 = false;
  // For the framework. It says why none of the backend's kernels should be asked about a problem,
  // or gives "". It may be left unset.
  std::string_view (*refusal)(const PrepareContext&) = nullptr;
  // For the framework. It says whether the backend can compute in a dtype on this CPU. If it is
  // unset, the backend can in all.
  bool (*has_dtype)(DType) = nullptr;
};

// Holds ops, backends, kernels and patterns. Fill one, and then hand it to a Session or an Eager as
// a pointer to const. Adding anything twice is an error.
class Registry {
 public:
  void AddBackend(Backend backend);

  // `prototype` holds the attributes' defaults.
  void AddOp(const Op& prototype);
  template <class... Ts>
  void AddOps() {
    (AddOp(Ts{}), ...);
  }

  // Within a backend, candidates are asked in the order of their registration.
  void AddKernel(Kernel kernel);

  // `function` is either `void(ExecutionContext&)`, which gets row-major tensors, or
  // `Prepared(const T&, PrepareContext&)`.
  template <class T, class Function>
  void AddKernel(std::string_view backend, std::string_view name, std::vector<DType> dtypes,
                 Function function) {
    AddKernel({std::string(T::kName), std::string(backend), std::string(name), std::move(dtypes),
               [function = std::move(function)](PrepareContext& p) -> Prepared {
                 if constexpr (std::is_invocable_v<Function, ExecutionContext&>) {
                   return Prepared(p).Run(function);
                 } else {
                   return function(p.op().As<T>(), p);
                 }
               }});
  }

  // No other pattern of the same backend may have this pattern's name.
  void AddPattern(Pattern pattern);
  // For the framework. It vouches that no pattern so far weighs the values of weights against a
  // shape, so that matches which differ only in their weights can be checked as one when the shapes
  // change.
  void MarkPatternsBuiltIn() {
    for (Pattern& pattern : patterns_) pattern.is_built_in = true;
  }

  bool HasOp(std::string_view name) const { return ops_.contains(name); }
  // Returns the op of this name, with these attributes and the defaults for the rest.
  Op MakeOp(std::string_view name, const AttributeMap& attributes = {}) const;
  // The names come in alphabetical order.
  std::vector<std::string> OpNames() const;
  // Returns the op's kernels in the order in which they are asked.
  const std::vector<Kernel>& Kernels(std::string_view op) const;
  const std::vector<Backend>& backends() const { return backends_; }
  const Backend& FindBackend(std::string_view name) const;
  // Returns the patterns in the order in which they are tried.
  const std::vector<Pattern>& patterns() const { return patterns_; }

 private:
  struct Entry {
    Op prototype;
    std::vector<Kernel> kernels;
  };
  const Entry& Find(std::string_view op) const;

  std::vector<Backend> backends_;
  std::vector<Pattern> patterns_;
  std::map<std::string, Entry, std::less<>> ops_;
};

namespace internal {

// The OARLOCK_REGISTER macros record here what they add to the default registry. This returns a
// value so that it can initialise a static variable.
bool RecordAddition(void (*add)(Registry&), bool is_kernel);
// Adds the recorded ops to a registry, and then the recorded kernels if `with_kernels` is set.
// Nothing can be recorded after that.
void ApplyAdditions(Registry& registry, bool with_kernels);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_REGISTRY_H_
