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
// Rewrites an input in a format of the kernel's own. `source` is in the layout that the kernel
// wants.
using PackFunction = std::function<void(const Tensor& source, std::byte* packed)>;
// Undoes a PackFunction: it writes the source back from the packed bytes, bit for bit.
using UnpackFunction = std::function<void(const std::byte* packed, std::byte* source)>;

namespace internal {

// A store of tensors that are computed from constants, once for all the plans of a Session or an
// Eager.
class DerivedConstants {
 public:
  // Returns the constant under `key`, and calls `make` if no plan holds one.
  virtual std::shared_ptr<const Tensor> Get(const DerivedKey& key, FunctionRef<Tensor()> make) = 0;

 protected:
  ~DerivedConstants() = default;
};

// Says which dims a program leaves open. A batch has few sizes, whereas images and sequences may
// have a new shape on each call.
enum class OpenDims : uint8_t { kNone, kFirstOnly, kInner };

// One op with the types and layouts of its operands, as it is put to a kernel.
struct Problem {
  Op op;
  std::vector<TensorDesc> inputs;
  // Each input has an entry, which is defined only if that input is constant.
  std::vector<Tensor> constants;
  std::vector<TensorType> outputs;
  // Nothing reads these inputs after this op, so the kernel will probably be allowed to overwrite
  // them.
  std::vector<int> expendable;
  // It is set if a later op, such as a comparison, would notice an exact zero or a whole number
  // being moved by rounding.
  bool needs_exact = false;
  // It is null only where a kernel is prepared outside any plan, as in a benchmark.
  DerivedConstants* derived = nullptr;
  // It is kNone unless these dims follow those that are open. The kernel may then run only once.
  OpenDims open_dims = OpenDims::kNone;

  bool dims_vary() const { return open_dims != OpenDims::kNone; }
};

// What must hold of a call's data for a kernel to be right.
struct Conditions {
  // Each of these inputs must lie in its range.
  std::vector<std::pair<int, ValueRange>> ranges;
  KernelCondition before;
  KernelCondition afterwards;

  bool empty() const { return ranges.empty() && !before && !afterwards; }
};

// A kernel's request to get an input in a format of its own.
struct Packing {
  std::string format;
  int64_t bytes = 0;
  PackFunction pack;
  UnpackFunction unpack;  // It may be null.
};

// A kernel's answer to a Problem. Prepared is the public way to fill it in.
struct Contract {
  std::optional<std::string> declined;
  std::vector<Layout> inputs;
  std::vector<std::optional<Packing>> packings;  // Each input has an entry.
  std::vector<Layout> outputs;
  // Each pair is an output, and an input that it may overwrite.
  std::vector<std::pair<int, int>> aliases;
  int64_t scratch_bytes = 0;
  bool is_view = false;
  std::string implementation;
  KernelFunction run;
  Conditions conditions;
  // The plan holds on to these derived constants, so that the plan for another shape still finds
  // them.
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
  // Describes the input as it now lies, before any reorder.
  const TensorDesc& input(int i) const { return problem_.inputs.at(i); }
  const std::vector<TensorDesc>& inputs() const { return problem_.inputs; }
  const TensorType& output(int i) const { return problem_.outputs.at(i); }
  // Returns the value of an input that never changes, and null for any other.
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
// Returns the result of `make`, which must depend on `what` and the constant alone. Plans share it
// through `derived`, unless that is null.
std::shared_ptr<const Tensor> Derive(DerivedConstants* derived, std::string_view what,
                                     const Tensor& constant, FunctionRef<Tensor()> make);

// Says whether this convolution or matmul may be computed in bf16. The options must ask for that,
// the CPU and an enabled backend must support it, and the weights must be constant. A sum over few
// channels, its `depth`, would gain nothing.
bool MayRoundToBf16(const PrepareContext& p, int64_t depth);
}  // namespace internal

// A kernel's answer when it is prepared. It says which layouts the kernel wants and gives, and
// holds the function to run. Decline makes an answer that refuses the problem.
class Prepared {
 public:
  // Every input and output starts out as row-major.
  explicit Prepared(const PrepareContext& p);
  explicit Prepared(internal::Contract contract) : contract_(std::move(contract)) {}

  // Asks for the input in this layout. The framework reorders it if it lies otherwise.
  Prepared& Want(int input, const Layout& layout);
  // Says in which layout the kernel writes this output.
  Prepared& Give(int output, const Layout& layout);
  // The kernel gets the input as `bytes` of u8 made by `pack`. A constant is packed once, and
  // shared by all who name the same `format`. With `unpack`, its source need not stay in memory.
  Prepared& Pack(int input, std::string format, int64_t bytes, PackFunction pack,
                 UnpackFunction unpack = nullptr);
  // Permits the output to take the input's memory. The planner does so only if both have the same
  // layout, and nothing reads the input later.
  Prepared& MayAlias(int output, int input);
  Prepared& Scratch(int64_t bytes);
  // Names the code that will run, for `explain` to show.
  Prepared& Implementation(std::string name);
  Prepared& Run(KernelFunction run);
  // Use this in place of Run if output 0 is just the memory of input 0, read with this layout.
  Prepared& View(const Layout& layout);

  // The kernel is right only while the elements of this f32 or bf16 input lie in `range`. The
  // framework scans the input on each call, or once if it is constant, and gives any other data to
  // the op's next candidate.
  Prepared& OnlyFor(int input, const ValueRange& range);

  // Like OnlyFor, with a test of the kernel's own that runs before it. The test may use the scratch
  // memory. It sees a packed input as it was before packing, unless that input is constant.
  Prepared& OnlyIf(KernelCondition condition);

  // Like OnlyIf, but the test runs after the kernel, and sees its outputs and what it left in
  // scratch. Such a kernel never runs in place, since the next candidate may still need the inputs.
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

// One candidate for running an op. It is asked only if `dtypes` has the dtype of input 0.
struct Kernel {
  std::string op;
  std::string backend;
  std::string name;
  std::vector<DType> dtypes;
  PrepareFunction prepare;
  // If it is set, it replaces the backend's priority in the order of the op's candidates.
  std::optional<int> priority;
  // For the framework. The kernel only takes what others decline, so an op that has no other kernel
  // for a 16-bit float is still computed in f32.
  bool is_only_fallback = false;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_KERNEL_H_
