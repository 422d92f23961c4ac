// Implements aligned allocation.

#include "oarlock/platform/buffer.h"

#include <new>

#include "oarlock/platform/error.h"

namespace oarlock::internal {
namespace {

thread_local int64_t allocation_count = 0;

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

int64_t AllocationCount() { return allocation_count; }

}  // namespace oarlock::internal
