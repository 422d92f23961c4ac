#ifndef OARLOCK_PLATFORM_BUFFER_H_
#define OARLOCK_PLATFORM_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace oarlock::internal {

inline constexpr int64_t kAlignment = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t AlignUp(int64_t bytes) { return CeilDiv(bytes, kAlignment) * kAlignment; }

// Uninitialised memory on a cache line. All tensor, arena and scratch memory comes from here.
std::shared_ptr<std::byte> Allocate(int64_t bytes);

// Calls of Allocate on this thread so far.
int64_t AllocationCount();

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_BUFFER_H_
