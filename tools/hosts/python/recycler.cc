// An allocator that reuses large blocks. A step of training returns all its activations, which the
// C library would give back to the system after each step, only to fault them in again.

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>

#include "oarlock/tools/hosts/python/bindings.h"

namespace oarlock::python {
namespace {

// The idle blocks and those in use together never exceed the most that was ever in use at once.
class Recycler {
 public:
  // It is never destroyed, since a result may be freed while the process exits.
  static Recycler& Get() {
    static auto* const recycler = new Recycler;
    return *recycler;
  }

  void* Allocate(size_t bytes, size_t alignment) {
    void* block = nullptr;
    if (bytes < kLeastKept) return posix_memalign(&block, alignment, bytes) == 0 ? block : nullptr;
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(idle_, bytes, &Block::bytes);
    if (found != idle_.end()) {
      block = found->memory;
      idle_.erase(found);
      idle_bytes_ -= bytes;
    } else {
      TrimTo(peak_ - std::min(peak_, used_ + bytes));
      if (posix_memalign(&block, alignment, bytes) != 0) return nullptr;
    }
    used_ += bytes;
    peak_ = std::max(peak_, used_);
    return block;
  }

  void Release(void* memory, size_t bytes) {
    if (bytes < kLeastKept) return std::free(memory);
    const std::scoped_lock lock(mutex_);
    used_ -= bytes;
    idle_.push_front({memory, bytes});
    idle_bytes_ += bytes;
    if (leases_ == 0) TrimTo(0);
  }

  void AddLeases(int count) {
    const std::scoped_lock lock(mutex_);
    leases_ += count;
    if (leases_ > 0) return;
    TrimTo(0);
    peak_ = used_;
  }

  size_t idle_bytes() {
    const std::scoped_lock lock(mutex_);
    return idle_bytes_;
  }

 private:
  static constexpr size_t kLeastKept = 128 << 10;

  struct Block {
    void* memory;
    size_t bytes;
  };

  void TrimTo(size_t bytes) {
    for (; idle_bytes_ > bytes; idle_.pop_back()) {
      std::free(idle_.back().memory);
      idle_bytes_ -= idle_.back().bytes;
    }
  }

  std::mutex mutex_;
  std::list<Block> idle_;  // The newest comes first.
  size_t idle_bytes_ = 0;
  size_t used_ = 0;
  size_t peak_ = 0;
  int leases_ = 0;
};

// Blocks are kept only while one of these exists.
struct RecyclerLease {
  RecyclerLease() { Recycler::Get().AddLeases(1); }
  RecyclerLease(const RecyclerLease&) = delete;
  RecyclerLease& operator=(const RecyclerLease&) = delete;
  ~RecyclerLease() { Recycler::Get().AddLeases(-1); }
};

void UseRecycler(const Context& context) {
  const oarlock_allocator allocator{
      sizeof(allocator),
      [](void*, size_t bytes, size_t alignment) {
        return Recycler::Get().Allocate(bytes, alignment);
      },
      [](void*, void* memory, size_t bytes) { Recycler::Get().Release(memory, bytes); }};
  Check(oarlock_context_set_allocator(context.handle.get(), &allocator));
}

}  // namespace

void BindRecycler(nb::module_& m) {
  nb::class_<RecyclerLease>(m, "RecyclerLease").def(nb::init<>());
  m.def("use_recycler", UseRecycler);
  m.def("recycled_bytes", [] { return Recycler::Get().idle_bytes(); });
}

}  // namespace oarlock::python
