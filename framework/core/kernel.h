// The kernel contract. A kernel is prepared once for shapes and layouts, and then run many times,
// perhaps by several threads at once.

#ifndef OARLOCK_FRAMEWORK_CORE_KERNEL_H_
#define OARLOCK_FRAMEWORK_CORE_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "oarlock/framework/core/execution_context.h"
#include "oarlock/framework/core/op.h"
#include "oarlock/framework/core/tensor.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/platform/options.h"
#include "oarlock/platform/value_range.h"

namespace oarlock {

class Registry;

using KernelFunction = std::function<void(ExecutionContext&)>;

// Says from the data of one call whether a kernel is right for it.
using KernelCondition = std::function<bool(ExecutionContext&)>;
// Writes an input, in the layout wanted for it, to memory in a format of the kernel's own.
using PackFunction = std::function<void(const Tensor& source, std::byte* packed)>;

namespace internal {

// What is computed from constants, once for all the plans of a Session or an Eager.
class DerivedConstants {
 public:
  // The constant under `key`. `make` runs if nothing holds one.
  virtual std::shared_ptr<const Tensor> Get(const DerivedKey& key, FunctionRef<Tensor()> make) = 0;

 protected:
  ~DerivedConstants() = default;
};

struct Problem {
  Op op;
  std::vector<TensorDesc> inputs;
  std::vector<Tensor> constants;  // For each input. Not defined unless it is constant.
  std::vector<TensorType> outputs;
  // Inputs that nothing reads afterwards, so that an alias of them is likely to be granted.
  std::vector<int> expendable;
  // A later op would tell an exact zero or a whole number from one that rounding has moved.
  bool needs_exact = false;
  // It is null only where a kernel is prepared outside any plan, as in a benchmark.
  DerivedConstants* derived = nullptr;
};

// What must hold of a call's data for a kernel to be right.
struct Conditions {
  std::vector<std::pair<int, ValueRange>> ranges;  // Of inputs.
  KernelCondition before;
  KernelCondition afterwards;

  bool empty() const { return ranges.empty() && !before && !afterwards; }
};

struct Packing {
  std::string format;
  int64_t bytes = 0;
  PackFunction pack;
};

struct Contract {
  std::optional<std::string> declined;
  std::vector<Layout> inputs;
  std::vector<std::optional<Packing>> packings;  // For each input.
  std::vector<Layout> outputs;
  std::vector<std::pair<int, int>> aliases;  // Output, input.
  int64_t scratch_bytes = 0;
  bool is_view = false;
  std::string implementation;
  KernelFunction run;
  Conditions conditions;
  // Derived constants that the plan holds on to, so that the plan for another shape finds them.
  std::vector<std::shared_ptr<const Tensor>> held;
};

}  // namespace internal

// What a kernel knows when it is prepared. At least one output has elements.
class PrepareContext {
 public:
  PrepareContext(const internal::Problem& problem, const Options& options, const Registry& registry)
      : problem_(problem), options_(options), registry_(registry) {}

  const Op& op() const { return problem_.op; }
  int num_inputs() const { return static_cast<int>(problem_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(problem_.outputs.size()); }
  // The input as it now lies, before any reorder.
  const TensorDesc& input(int i) const { return problem_.inputs.at(i); }
  const std::vector<TensorDesc>& inputs() const { return problem_.inputs; }
  const TensorType& output(int i) const { return problem_.outputs.at(i); }
  // The value of an input that never changes, else null.
  const Tensor* constant(int i) const {
    return problem_.constants.at(i).defined() ? &problem_.constants[i] : nullptr;
  }

  const Options& options() const { return options_; }
  int threads() const { return options_.threads; }

  // For the framework.
  const internal::Problem& problem() const { return problem_; }
  const Registry& registry() const { return registry_; }

 private:
  const internal::Problem& problem_;
  const Options& options_;
  const Registry& registry_;
};

namespace internal {
// The result of `make`, which depends on `what` and the constant alone. It is shared if it can be.
std::shared_ptr<const Tensor> Derive(DerivedConstants* derived, std::string_view what,
                                     const Tensor& constant, FunctionRef<Tensor()> make);

// Whether the options, the CPU and a backend let input 0 meet constant weights, input 1, in bf16. A
// sum over few channels, its `depth`, would gain nothing.
bool MayRoundToBf16(const PrepareContext& p, int64_t depth);
}  // namespace internal

// A kernel's answer: what it wants, what it gives, and a function to run. Or a refusal.
class Prepared {
 public:
  // Starts with every input and output row-major.
  explicit Prepared(const PrepareContext& p);
  explicit Prepared(internal::Contract contract) : contract_(std::move(contract)) {}

  // The framework reorders the input if it lies otherwise.
  Prepared& Want(int input, const Layout& layout);
  Prepared& Give(int output, const Layout& layout);
  // The kernel gets the input as `bytes` of u8 made by `pack`. A constant is packed once, and
  // shared by all who name the same `format`.
  Prepared& Pack(int input, std::string format, int64_t bytes, PackFunction pack);
  // Permits the output to take the input's memory. It is granted only where both lie alike.
  Prepared& MayAlias(int output, int input);
  Prepared& Scratch(int64_t bytes);
  // A name for the code that will run, shown by `explain`.
  Prepared& Implementation(std::string name);
  Prepared& Run(KernelFunction run);
  // In place of Run: output 0 is the memory of input 0, read with this layout.
  Prepared& View(const Layout& layout);

  // The kernel is right only while the elements of this f32 input lie in `range`. The framework
  // scans the input on each call, or once if it is constant, and gives any other data to the op's
  // next candidate.
  Prepared& OnlyFor(int input, const ValueRange& range);

  // The same with a test of the kernel's own, which may use the scratch memory. It sees a packed
  // input as it was before packing, unless that is constant.
  Prepared& OnlyIf(KernelCondition condition);

  // The same with a test that follows the kernel, and sees its outputs and what it left in scratch.
  // Such a kernel never runs in place.
  Prepared& KeepIf(KernelCondition condition);

  bool declined() const { return contract_.declined.has_value(); }

  // For the framework.
  internal::Contract& contract() { return contract_; }

 private:
  internal::Contract contract_;
};

// Leaves the op to the next candidate. The parts, joined, are the reason that `explain` shows.
template <class... Parts>
Prepared Decline(const Parts&... reason) {
  return Prepared(internal::Contract{.declined = internal::StrCat(reason...)});
}

using PrepareFunction = std::function<Prepared(PrepareContext&)>;

// One candidate for an op. It is chosen by the dtype of input 0.
struct Kernel {
  std::string op;
  std::string backend;
  std::string name;
  std::vector<DType> dtypes;
  PrepareFunction prepare;
  // Its place among the op's candidates, if that is not its backend's priority.
  std::optional<int> priority;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_KERNEL_H_
