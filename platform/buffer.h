// Aligned allocation, and the integer rounding that goes with it.

#ifndef OARLOCK_PLATFORM_BUFFER_H_
#define OARLOCK_PLATFORM_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace oarlock::internal {

// The alignment of all buffers, in bytes: one cache line, or one AVX-512 vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t AlignUp(int64_t bytes) { return CeilDiv(bytes, kAlignment) * kAlignment; }

// Returns uninitialised memory that is aligned to kAlignment, or throws kOutOfMemory. All tensor,
// arena and scratch memory comes from here.
std::shared_ptr<std::byte> Allocate(int64_t bytes);

// Returns how often this thread has called Allocate. Tests use it to check that a repeated run
// reuses its memory.
int64_t AllocationCount();

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_BUFFER_H_
