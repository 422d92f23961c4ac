#ifndef OARLOCK_FRAMEWORK_RUNTIME_EAGER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_EAGER_H_

#include <array>
#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/runtime/step_info.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/platform/options.h"

namespace oarlock {

namespace internal {
class Executor;
struct Plan;

template <class T>
concept AnyOp = OpStruct<T> || std::same_as<T, Op>;
}  // namespace internal

// Calls ops one at a time. A result keeps the layout that its kernel gave it, so that the next call
// needs no reorder; a view op's result shares its input's memory. Any threads may share an Eager.
class Eager {
 public:
  explicit Eager(std::shared_ptr<const Registry> registry, const Options& options = {});

  // By type: `eager.Call(Softmax{.axis = 1}, x)`. The op has one output.
  template <internal::AnyOp T, std::same_as<Tensor>... Ts>
  Tensor Call(const T& op, const Ts&... inputs) const {
    const std::array<const Tensor*, sizeof...(Ts)> addresses = {&inputs...};
    std::vector<Tensor> outputs = Invoke(KeyOf(op), [&] { return Op(op); }, addresses);
    OARLOCK_ENFORCE(outputs.size() == 1, "the op has several outputs: use CallMany");
    return std::move(outputs[0]);
  }

  // The same, into `output`, in whatever layout that has. It may overlap any input.
  template <internal::AnyOp T, std::same_as<Tensor>... Ts>
  void CallInto(Tensor& output, const T& op, const Ts&... inputs) const {
    const std::array<const Tensor*, sizeof...(Ts)> addresses = {&inputs...};
    InvokeInto(KeyOf(op), [&] { return Op(op); }, addresses, output);
  }

  // With any number of inputs, and for CallMany of outputs.
  std::vector<Tensor> CallMany(const Op& op, const std::vector<Tensor>& inputs) const;

  void CallManyInto(Tensor& output, const Op& op, const std::vector<Tensor>& inputs) const;

  // By name: `eager.CallByName("softmax", {x}, {{"axis", 1}})`.
  std::vector<Tensor> CallByName(std::string_view op, const std::vector<Tensor>& inputs,
                                 const AttributeMap& attributes = {}) const;

  // The steps that such a call takes.
  std::vector<StepInfo> Explain(const Op& op, const std::vector<Tensor>& inputs) const;

 private:
  using Addresses = std::span<const Tensor* const>;

  // This thread's key buffer, emptied.
  static std::string& NewKey();

  template <class T>
  static std::string& KeyOf(const T& op) {
    std::string& key = NewKey();
    internal::AppendOpKey(key, op);
    return key;
  }

  // Null if a shape depends on the data.
  std::shared_ptr<const internal::Plan> PlanFor(std::string& key, FunctionRef<Op()> make_op,
                                                Addresses inputs, const Tensor* target) const;
  std::vector<Tensor> Invoke(std::string& key, FunctionRef<Op()> make_op, Addresses inputs) const;
  void InvokeInto(std::string& key, FunctionRef<Op()> make_op, Addresses inputs,
                  Tensor& output) const;

  std::shared_ptr<internal::Executor> executor_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EAGER_H_
