// Implements aligned allocation.

#include "oarlock/platform/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "oarlock/platform/error.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

thread_local int64_t allocation_count = 0;

std::shared_ptr<std::byte> FromHost(const std::shared_ptr<Allocator>& allocator, size_t bytes) {
  auto* data = static_cast<std::byte*>(allocator->Allocate(bytes, kAlignment));
  if (data == nullptr) throw std::bad_alloc();
  std::shared_ptr<std::byte> memory(
      data, [allocator, bytes](std::byte* block) { allocator->Free(block, bytes); });
  OARLOCK_ENFORCE(reinterpret_cast<uintptr_t>(data) % kAlignment == 0,
                  "the host's allocator gave memory that is not aligned to ", kAlignment, " bytes");
  return memory;
}

// A large buffer usually comes fresh from the system, and a fault for each small page can cost more
// than the kernel that fills it. Only the huge pages that lie wholly inside it are asked for.
void PreferHugePages(void* data, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, data, bytes) != nullptr)
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

// One oversized, ordinary allocation holds both the reference count and the data, which is aligned
// by hand. glibc's aligned allocation is several times slower.
std::shared_ptr<std::byte> FromHeap(size_t bytes) {
  size_t space = bytes + kAlignment;
  auto block = std::make_shared_for_overwrite<std::byte[]>(space);
  void* data = block.get();
  std::align(kAlignment, bytes, data, space);
  PreferHugePages(data, bytes);
  return {std::move(block), static_cast<std::byte*>(data)};
}

}  // namespace

std::shared_ptr<std::byte> Allocate(int64_t bytes) try {
  ++allocation_count;
  const std::shared_ptr<Allocator>* host = CurrentAllocator();
  return host != nullptr ? FromHost(*host, std::max<int64_t>(bytes, 1)) : FromHeap(bytes);
} catch (const std::bad_alloc&) {
  Fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes");
}

int64_t AllocationCount() { return allocation_count; }

}  // namespace oarlock::internal
