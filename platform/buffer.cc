// Implements aligned allocation.

#include "oarlock/platform/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "oarlock/platform/error.h"

namespace oarlock::internal {
namespace {

thread_local int64_t allocation_count = 0;

constexpr int64_t kPage = 4 << 10;
constexpr int64_t kHugePage = 2 << 20;

// The advice is only a hint, so a failure does not matter.
void AdviseWholePages(std::span<std::byte> memory, size_t page, int advice) {
  void* first = memory.data();
  size_t size = memory.size();
  if (std::align(page, page, first, size) != nullptr) madvise(first, size / page * page, advice);
}

}  // namespace

std::shared_ptr<std::byte> Allocate(int64_t bytes) {
  ++allocation_count;
  // One oversized, ordinary allocation holds both the reference count and the data, which is
  // aligned by hand. glibc's aligned allocation is several times slower.
  size_t space = bytes + kAlignment;
  std::shared_ptr<std::byte[]> block;
  try {
    block = std::make_shared_for_overwrite<std::byte[]>(space);
  } catch (const std::bad_alloc&) {
    Fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes");
  }
  void* data = block.get();
  std::align(kAlignment, bytes, data, space);
  return {std::move(block), static_cast<std::byte*>(data)};
}

std::shared_ptr<std::byte> SlabAllocator::Allocate(int64_t bytes) {
  constexpr int64_t kLeastBytes = 128 << 10;
  constexpr int64_t kSlabBytes = 32 << 20;
  if (bytes < kLeastBytes) return internal::Allocate(bytes);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (slab == nullptr || std::ssize(rest_) < AlignUp(bytes)) {
    // Slabs double, so that a small model takes little address space.
    const int64_t last = slab == nullptr ? 0 : rest_.data() + rest_.size() - slab.get();
    const int64_t size = std::max(AlignUp(bytes), std::min(2 * last, kSlabBytes));
    slab_ = slab = internal::Allocate(size);
    rest_ = {slab.get(), static_cast<size_t>(size)};
    AdviseWholePages(rest_, kHugePage, MADV_HUGEPAGE);
  } else {
    ++allocation_count;
  }
  const std::span<std::byte> part = rest_.first(AlignUp(bytes));
  rest_ = rest_.subspan(part.size());
  // One part may keep its slab for long, so the others give their pages back as they go.
  return {part.data(), [slab, part](std::byte*) { ReleasePages(part); }};
}

void ReleasePages(std::span<std::byte> memory) { AdviseWholePages(memory, kPage, MADV_DONTNEED); }

int64_t AllocationCount() { return allocation_count; }

}  // namespace oarlock::internal
