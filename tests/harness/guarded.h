// Places tensors between inaccessible guard pages. Sanitizers do not see the code that oneDNN
// generates, but the processor stops any code at such a page.

#ifndef OARLOCK_TESTS_HARNESS_GUARDED_H_
#define OARLOCK_TESTS_HARNESS_GUARDED_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::test::internal {

// Says which guard page a buffer is adjacent to. It can touch only one of the two, so a kernel is
// run once each way.
enum class GuardSide : uint8_t { kPageBefore, kPageAfter };

class Region;

// A tensor in guarded memory. The tensor and the bytes next to it start out filled with `poison`.
// Copies of this object share the memory.
class Guarded {
 public:
  Guarded(const TensorDesc& desc, std::byte poison, GuardSide side, int64_t alignment);

  const Tensor& tensor() const { return tensor_; }
  std::byte* start() const { return start_; }

  // These three copy or compare raw bytes, so the other tensor must have the same layout.
  void Fill(const Tensor& source) const;
  bool Equals(const Tensor& source) const;
  void CopyOut(Tensor& target) const;

  // Returns "wrote" or "read" if code has accessed memory outside the tensor, and otherwise "".
  // Such an access does not end the process.
  std::string_view OutOfBoundsAccess() const;

  // Calls `first` on this thread. When that, or a worker of its, first touches the tensor, it is
  // held while another thread calls `second`. The hold ends after a short time, since `second` may
  // wait for a lock that `first` has.
  void Interleave(FunctionRef<void()> first, FunctionRef<void()> second) const;

 private:
  std::byte poison_;
  int64_t bytes_;
  int64_t origin_;
  std::shared_ptr<Region> region_;
  std::byte* start_;
  std::byte* poison_begin_;
  std::byte* poison_end_;
  Tensor tensor_;
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_GUARDED_H_
