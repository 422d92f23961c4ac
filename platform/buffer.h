// Aligned allocation, and the integer rounding that goes with it.

#ifndef OARLOCK_PLATFORM_BUFFER_H_
#define OARLOCK_PLATFORM_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

namespace oarlock::internal {

// The alignment of all buffers, in bytes: one cache line, or one AVX-512 vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t AlignUp(int64_t bytes) { return CeilDiv(bytes, kAlignment) * kAlignment; }

// Returns uninitialised memory that is aligned to kAlignment, or throws kOutOfMemory. All tensor,
// arena and scratch memory comes from here.
std::shared_ptr<std::byte> Allocate(int64_t bytes);

// Allocates large memory that lives long, such as weights, side by side on huge pages where the
// system has them. Touching those for the first time is several times faster, and reading them
// misses the TLB less. Threads may share it. What it has allocated may outlive it.
class SlabAllocator {
 public:
  std::shared_ptr<std::byte> Allocate(int64_t bytes);

 private:
  std::mutex mutex_;
  std::weak_ptr<std::byte> slab_;
  std::span<std::byte> rest_;  // This is the part of the slab that has not been handed out.
};

// Gives the whole pages within this memory back to the system. They then read as zeros.
void ReleasePages(std::span<std::byte> memory);

// Returns how often this thread has called Allocate. Tests use it to check that a repeated run
// reuses its memory.
int64_t AllocationCount();

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_BUFFER_H_
