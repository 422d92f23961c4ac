// Declares registries whose kernels are watched for breaches of the kernel contract.

#ifndef OARLOCK_TESTS_HARNESS_SPY_H_
#define OARLOCK_TESTS_HARNESS_SPY_H_

#include <list>
#include <memory>
#include <string>

#include "oarlock/framework/core/registry.h"
#include "oarlock/tests/harness/races.h"

namespace oarlock::test::internal {

using namespace oarlock::internal;

// Collects what the watched kernels have done.
struct SpyReport {
  bool ran = false;
  // This is the reason, if the kernel declined.
  std::string declined;
  std::string fault;    // This describes the first breach of the kernel contract.
  std::string layouts;  // This says which layouts the kernel last wanted and gave.
  // If this is set, the kernel's calls are added to it.
  std::list<RecordedCall>* calls = nullptr;
};

// Returns a copy of the registry in which `kernel` must serve its op. `kernel` must refer to an
// element of `registry`. The op's later tuned and native kernels remain only as its fallback, and
// other ops keep only their tuned and native kernels. The kernel runs on guarded, poisoned memory:
// three times, and once more for each alias that it permits.
std::shared_ptr<const Registry> SpyOn(const Registry& registry, const Kernel& kernel,
                                      SpyReport& report);

// Returns a copy of the whole registry, in which every kernel runs on guarded memory in that way.
std::shared_ptr<const Registry> SpyOnAll(const Registry& registry, SpyReport& report);

// Turns oneDNN's primitive cache off for its lifetime. That cache ignores some strides, so a hit
// can hide a descriptor that oneDNN would misread.
class NoPrimitiveCache {
 public:
  NoPrimitiveCache();
  ~NoPrimitiveCache();
  NoPrimitiveCache(const NoPrimitiveCache&) = delete;
  NoPrimitiveCache& operator=(const NoPrimitiveCache&) = delete;

 private:
  int capacity_;
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_SPY_H_
