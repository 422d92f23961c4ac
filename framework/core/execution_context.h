// What a kernel sees while it runs.

#ifndef OARLOCK_FRAMEWORK_CORE_EXECUTION_CONTEXT_H_
#define OARLOCK_FRAMEWORK_CORE_EXECUTION_CONTEXT_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/core/tensor.h"

namespace oarlock {

namespace internal {

// The data behind an ExecutionContext. A frame lasts from run to run, and the executor points its
// tensors at their memory before each.
struct KernelFrame {
  const Op* op = nullptr;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::byte* scratch = nullptr;
  std::shared_ptr<void> state;
};

}  // namespace internal

// All that a kernel gets when it runs. The tensors are in the layouts that it asked for, and are
// valid during the call. No two threads share a context.
class ExecutionContext {
 public:
  explicit ExecutionContext(internal::KernelFrame& frame) : frame_(frame) {}

  template <class T>
  const T& op() const {
    return frame_.op->As<T>();
  }

  int num_inputs() const { return static_cast<int>(frame_.inputs.size()); }
  int num_outputs() const { return static_cast<int>(frame_.outputs.size()); }
  const Tensor& input(int i) const { return frame_.inputs.at(i); }
  // An output is allocated but not initialised. The kernel must write every element, and zeros in
  // any padding.
  Tensor& output(int i) { return frame_.outputs.at(i); }

  // Returns the memory that Prepared::Scratch asked for. It starts on a cache line, and is not
  // initialised.
  template <class T = std::byte>
  T* scratch() {
    return reinterpret_cast<T*>(frame_.scratch);
  }

  // Returns an object of the kernel's own, such as a library's handles, that lasts from one run of
  // this context to the next. `make` builds it on first use.
  template <class Make>
  auto& State(const Make& make) {
    using T = decltype(make());
    if (frame_.state == nullptr) frame_.state = std::make_shared<T>(make());
    return *static_cast<T*>(frame_.state.get());
  }

  // For the framework.
  internal::KernelFrame& frame() { return frame_; }

 private:
  internal::KernelFrame& frame_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_EXECUTION_CONTEXT_H_
