// Once a weight has been packed, its source is needed only if another kernel wants it in another
// form. If the packing can be undone, the source's pages go back to the system, and are written
// again from the packed copy on the rare occasion that someone reads them. Their address never
// changes.

#ifndef OARLOCK_FRAMEWORK_CORE_EVICTABLE_H_
#define OARLOCK_FRAMEWORK_CORE_EVICTABLE_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace oarlock::internal {

// The memory of a constant that Oarlock itself allocated, so that no caller has a pointer into it.
class EvictableMemory : public std::enable_shared_from_this<EvictableMemory> {
 public:
  EvictableMemory(std::span<std::byte> bytes, std::shared_ptr<void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::span<std::byte> bytes() const { return bytes_; }

  // Makes the memory readable until the current CompileScope ends. Outside any scope, memory that
  // had to be restored stays for good.
  void Touch() {
    if (evicted_.load(std::memory_order_acquire)) Restore();
  }
  // Keeps the memory readable for as long as the result lives.
  std::shared_ptr<void> Pin();
  void PinForGood();
  // Gives up the memory as soon as nobody can be reading it. `restore` must write it again.
  void Evict(std::function<void(std::byte*)> restore);

 private:
  friend class CompileScope;

  void Restore();
  static void EvictWaiting();

  std::span<std::byte> bytes_;
  std::shared_ptr<void> owner_;
  std::atomic<bool> evicted_ = false;
  std::atomic<int> pins_ = 0;
  std::function<void(std::byte*)> restore_;
};

// While this lives, its thread may read constants without pinning them, and so no other thread
// evicts.
class CompileScope {
 public:
  CompileScope();
  ~CompileScope();
  CompileScope(const CompileScope&) = delete;
  CompileScope& operator=(const CompileScope&) = delete;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_CORE_EVICTABLE_H_
