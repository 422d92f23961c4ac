// The allocator interface that a host may implement.

#ifndef OARLOCK_PLATFORM_ALLOCATOR_H_
#define OARLOCK_PLATFORM_ALLOCATOR_H_

#include <cstddef>

namespace oarlock {

// A host that accounts for its memory, or pools it, implements this class and passes it as
// Options::allocator. It then supplies the memory of results, arenas and packed weights. Each block
// keeps the allocator alive, and several threads may call it at once.
class Allocator {
 public:
  virtual ~Allocator() = default;

  // Returns `bytes` bytes, which is never 0, at a multiple of `alignment`. Returns null, or throws
  // std::bad_alloc, if there is no such memory.
  virtual void* Allocate(size_t bytes, size_t alignment) = 0;
  virtual void Free(void* memory, size_t bytes) noexcept = 0;
};

}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_ALLOCATOR_H_
