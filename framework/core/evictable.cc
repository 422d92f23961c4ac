#include "oarlock/framework/core/evictable.h"

#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace oarlock::internal {
namespace {

// Sessions may share constants, so this is one for the whole process.
struct Evictions {
  std::mutex mutex;
  int threads_compiling = 0;
  std::vector<std::weak_ptr<EvictableMemory>> waiting;
};

Evictions& TheEvictions() {
  static auto* const evictions = new Evictions;  // Threads may still compile as the process exits.
  return *evictions;
}

thread_local int scope_depth = 0;

}  // namespace

void EvictableMemory::Restore() {
  Evictions& all = TheEvictions();
  const std::scoped_lock lock(all.mutex);
  if (!evicted_) return;
  if (scope_depth > 0) {
    all.waiting.push_back(weak_from_this());
  } else {
    ++pins_;
  }
  restore_(bytes_.data());
  evicted_.store(false, std::memory_order_release);
}

std::shared_ptr<void> EvictableMemory::Pin() {
  PinForGood();
  return {nullptr, [self = shared_from_this()](void*) { --self->pins_; }};
}

void EvictableMemory::PinForGood() {
  const CompileScope scope;
  Touch();
  ++pins_;
}

void EvictableMemory::Evict(std::function<void(std::byte*)> restore) {
  Evictions& all = TheEvictions();
  const std::scoped_lock lock(all.mutex);
  if (pins_ > 0) return;
  restore_ = std::move(restore);
  all.waiting.push_back(weak_from_this());
  // Evicting at once keeps the peak low, since sources go as fast as packed copies come.
  if (all.threads_compiling == (scope_depth > 0 ? 1 : 0)) EvictWaiting();
}

void EvictableMemory::EvictWaiting() {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (const std::weak_ptr<EvictableMemory>& entry : TheEvictions().waiting) {
    const std::shared_ptr<EvictableMemory> memory = entry.lock();
    if (memory == nullptr || memory->pins_ > 0) continue;
    void* first = memory->bytes_.data();
    size_t size = memory->bytes_.size();
    if (std::align(page, page, first, size) == nullptr) continue;
    memory->evicted_ = true;
    madvise(first, size / page * page, MADV_DONTNEED);
  }
  TheEvictions().waiting.clear();
}

CompileScope::CompileScope() {
  if (scope_depth == 0) {
    const std::scoped_lock lock(TheEvictions().mutex);
    ++TheEvictions().threads_compiling;
  }
  ++scope_depth;
}

CompileScope::~CompileScope() {
  if (--scope_depth > 0) return;
  const std::scoped_lock lock(TheEvictions().mutex);
  if (--TheEvictions().threads_compiling == 0) EvictableMemory::EvictWaiting();
}

}  // namespace oarlock::internal
