// Memory between two pages without access. Sanitizers do not see the code that oneDNN generates,
// but the processor stops any code at such a page.

#ifndef OARLOCK_TESTS_HARNESS_GUARDED_H_
#define OARLOCK_TESTS_HARNESS_GUARDED_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::test::internal {

// A buffer can touch only one of the two pages, so a kernel is run once each way.
enum class Touching : uint8_t { kPageBefore, kPageAfter };

class Region;

// A tensor in such memory. It is filled with the poison, and so are the bytes beside it. Copies
// share the memory.
class Guarded {
 public:
  Guarded(const TensorDesc& desc, std::byte poison, Touching side, int64_t alignment);

  const Tensor& tensor() const { return tensor_; }
  std::byte* start() const { return start_; }

  // In these three, the other tensor lies as this one does.
  void Fill(const Tensor& source) const;
  bool Equals(const Tensor& source) const;
  void CopyOut(Tensor& target) const;

  // "wrote" or "read" if code has reached outside the tensor, or else "". The access does not end
  // the process.
  std::string_view Trespass() const;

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
