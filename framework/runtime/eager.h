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
class Runtime;
struct Plan;

template <class T>
concept AnyOp = OpStruct<T> || std::same_as<T, Op>;
}  // namespace internal

// Calls ops one at a time. A result keeps the layout that its kernel gave it, so that the next call
// needs no reorder; a view op's result shares its input's memory. Any threads may share an Eager.
class Eager {
 public:
  explicit Eager(std::shared_ptr<const Registry> registry, const Options& options = {});

  // Calls an op that has one output, as in `eager.Call(Softmax{.axis = 1}, x)`.
  template <internal::AnyOp T, std::same_as<Tensor>... Ts>
  Tensor Call(const T& op, const Ts&... inputs) const {
    const std::array<const Tensor*, sizeof...(Ts)> addresses = {&inputs...};
    std::vector<Tensor> outputs = Invoke(KeySetter(op), [&] { return Op(op); }, addresses);
    OARLOCK_ENFORCE(outputs.size() == 1, "the op has several outputs: use CallMany");
    return std::move(outputs[0]);
  }

  // Like Call, but writes to `output`, in whatever layout that has. It may overlap any input.
  template <internal::AnyOp T, std::same_as<Tensor>... Ts>
  void CallInto(Tensor& output, const T& op, const Ts&... inputs) const {
    const std::array<const Tensor*, sizeof...(Ts)> addresses = {&inputs...};
    InvokeInto(KeySetter(op), [&] { return Op(op); }, addresses, output);
  }

  // These take their inputs in a vector. CallMany also takes an op with several outputs.
  std::vector<Tensor> CallMany(const Op& op, const std::vector<Tensor>& inputs) const;

  void CallManyInto(Tensor& output, const Op& op, const std::vector<Tensor>& inputs) const;

  // Calls an op by its name, as in `eager.CallByName("softmax", {x}, {{"axis", 1}})`.
  std::vector<Tensor> CallByName(std::string_view op, const std::vector<Tensor>& inputs,
                                 const AttributeMap& attributes = {}) const;

  // Returns the steps that such a call takes.
  std::vector<StepInfo> Explain(const Op& op, const std::vector<Tensor>& inputs) const;

  // Frees the plans and the packed copies that were made for a constant. Call this when a weight is
  // replaced. Otherwise they stay until newer plans push them out of the cache.
  void Forget(const Tensor& constant) const;

 private:
  using Addresses = std::span<const Tensor* const>;

  // A call that hits the cache only sets its key, and never builds an Op, which would allocate.
  using SetOpKey = FunctionRef<void(internal::OpKey&)>;
  using MakeOp = FunctionRef<Op()>;

  template <class T>
  static auto KeySetter(const T& op) {
    return [&op](internal::OpKey& key) { internal::SetKey(key, op); };
  }
  // Returns the plan of a call, and compiles it if the cache has none. `target` may be empty.
  static std::shared_ptr<const internal::Plan> FindPlan(internal::Runtime& runtime,
                                                        SetOpKey set_key, MakeOp make_op,
                                                        Addresses inputs,
                                                        std::span<const Tensor> target);
  std::vector<Tensor> Invoke(SetOpKey set_key, MakeOp make_op, Addresses inputs) const;
  void InvokeInto(SetOpKey set_key, MakeOp make_op, Addresses inputs, Tensor& output) const;

  std::shared_ptr<internal::Runtime> runtime_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EAGER_H_
