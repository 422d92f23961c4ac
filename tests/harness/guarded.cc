// Implements guarded memory with mmap and a SIGSEGV handler.

#include "oarlock/tests/harness/guarded.h"

#include <absl/cleanup/cleanup.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstring>
#include <future>
#include <mutex>
#include <thread>

#include "oarlock/platform/buffer.h"

namespace oarlock::test::internal {
namespace {

using namespace oarlock::internal;

constexpr int64_t kPage = 4096;
// A stray access may lie a whole row away, so each inaccessible fence is many pages wide.
constexpr int64_t kFence = 256 * kPage;
constexpr int64_t kPoisonedBytes = 256;

}  // namespace

// A range of accessible pages between two inaccessible fences. Mapping is slow, so regions are kept
// for reuse and never unmapped.
class Region {
 public:
  static std::shared_ptr<Region> Take(int64_t bytes) {
    const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(bytes, kPage)));
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    CatchFaults();
    Region* region = all_.load();
    while (region != nullptr && (region->size_ != size || region->taken_)) region = region->next_;
    if (region == nullptr) all_ = region = new Region(size);
    region->taken_ = true;
    return {region, [](Region* used) { used->Release(); }};
  }

  std::byte* begin() const { return base_ + kFence; }
  std::byte* end() const { return begin() + size_; }
  bool was_read() const { return read_; }
  bool was_written() const { return written_; }

  // These are the steps of Guarded::Interleave, in their order.
  enum class Hold : uint8_t { kNone, kArmed, kHolding };
  void Arm() {
    hold_ = Hold::kArmed;
    mprotect(begin(), size_, PROT_NONE);
  }
  bool is_armed() const { return hold_ == Hold::kArmed; }
  void EndHold() {
    hold_ = Hold::kNone;
    mprotect(begin(), size_, PROT_READ | PROT_WRITE);
  }

 private:
  explicit Region(int64_t size) : size_(size), next_(all_.load()) {
    void* base = mmap(nullptr, size + 2 * kFence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) FailOutOfMemory();
    base_ = static_cast<std::byte*>(base);
    mprotect(begin(), size, PROT_READ | PROT_WRITE);
  }

  void Release() {
    if (read_ || written_) {
      for (std::byte* fence : {base_, end()}) mprotect(fence, kFence, PROT_NONE);
    }
    read_ = written_ = taken_ = false;
  }

  // A host, such as Python with its faulthandler, may have replaced the handler since the last
  // time.
  static void CatchFaults() {
    struct sigaction action{};
    sigaction(SIGSEGV, nullptr, &action);
    if (action.sa_sigaction == OnFault) return;
    action = {};
    action.sa_sigaction = OnFault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_action_);
  }

  // Records an access to a fence and unprotects the page, so that the instruction succeeds when it
  // is retried. For a fault anywhere else it restores the previous handler, which then gets the
  // retry.
  static void OnFault(int, siginfo_t* info, void* context) {
    auto* address = static_cast<std::byte*>(info->si_addr);
    for (Region* region = all_.load(); region != nullptr; region = region->next_) {
      if (address < region->base_ || address >= region->end() + kFence) continue;
      if (address >= region->begin() && address < region->end()) return region->WaitForEndOfHold();
      constexpr int kWriteBit = 2;  // This bit of x86's page-fault error code marks a write.
      const bool write =
          (static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & kWriteBit) != 0;
      (write ? region->written_ : region->read_) = true;
      mprotect(address - (address - region->base_) % kPage, kPage, PROT_READ | PROT_WRITE);
      return;
    }
    sigaction(SIGSEGV, &earlier_action_, nullptr);
  }

  void WaitForEndOfHold() {
    constexpr std::chrono::milliseconds kLongestHold{100};
    Hold armed = Hold::kArmed;
    hold_.compare_exchange_strong(armed, Hold::kHolding);
    const auto deadline = std::chrono::steady_clock::now() + kLongestHold;
    while (hold_ == Hold::kHolding && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    EndHold();
  }

  static inline std::atomic<Region*> all_ = nullptr;
  static inline struct sigaction earlier_action_{};

  int64_t size_;
  Region* next_;
  std::byte* base_;
  std::atomic<Hold> hold_ = Hold::kNone;
  std::atomic<bool> taken_ = false;
  std::atomic<bool> read_ = false;
  std::atomic<bool> written_ = false;
};

Guarded::Guarded(const TensorDesc& desc, std::byte poison, GuardSide side, int64_t alignment)
    : poison_(poison) {
  const Extent extent = ExtentOf(desc);
  bytes_ = extent.size() * SizeOf(desc.dtype);
  origin_ = -extent.begin * SizeOf(desc.dtype);
  region_ = Region::Take(bytes_);
  start_ = side == GuardSide::kPageBefore ? region_->begin()
                                          : region_->end() - CeilDiv(bytes_, alignment) * alignment;
  poison_begin_ = std::max(region_->begin(), start_ - kPoisonedBytes);
  poison_end_ = std::min(region_->end(), start_ + bytes_ + kPoisonedBytes);
  std::fill(poison_begin_, poison_end_, poison);
  tensor_ = Tensor::Borrow(start_ + origin_, desc.dtype, desc.dims, desc.layout);
}

void Guarded::Fill(const Tensor& source) const {
  if (bytes_ > 0) std::memcpy(start_, source.raw() - origin_, bytes_);
}

bool Guarded::Equals(const Tensor& source) const {
  return bytes_ == 0 || std::memcmp(start_, source.raw() - origin_, bytes_) == 0;
}

void Guarded::CopyOut(Tensor& target) const {
  if (bytes_ > 0) std::memcpy(target.mutable_raw() - origin_, start_, bytes_);
}

void Guarded::Interleave(FunctionRef<void()> first, FunctionRef<void()> second) const {
  region_->Arm();
  std::future<void> other = std::async(std::launch::async, [&] {
    const absl::Cleanup release = [&] { region_->EndHold(); };
    while (region_->is_armed()) std::this_thread::yield();
    second();
  });
  {
    const absl::Cleanup release = [&] { region_->EndHold(); };
    first();
  }
  other.get();
}

std::string_view Guarded::OutOfBoundsAccess() const {
  const auto poisoned = [&](std::byte* begin, std::byte* end) {
    return std::count(begin, end, poison_) == end - begin;
  };
  if (region_->was_written() || !poisoned(poison_begin_, start_) ||
      !poisoned(start_ + bytes_, poison_end_))
    return "wrote";
  return region_->was_read() ? "read" : "";
}

}  // namespace oarlock::test::internal
