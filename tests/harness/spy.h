#ifndef OARLOCK_TESTS_HARNESS_SPY_H_
#define OARLOCK_TESTS_HARNESS_SPY_H_

#include <memory>
#include <string>

#include "oarlock/framework/core/registry.h"

namespace oarlock::test::internal {

using namespace oarlock::internal;

struct SpyReport {
  bool ran = false;
  std::string declined;
  std::string fault;  // The first breach of the kernel contract.
};

// A registry in which `kernel`, one of this one's, must take its op, and every other op is native.
// The op's later native kernels serve only as its fallback. The kernel runs on guarded, poisoned
// memory: three times, and once more for each alias that it permits.
std::shared_ptr<const Registry> SpyOn(const Registry& registry, const Kernel& kernel,
                                      SpyReport& report);

// The whole registry, with every kernel run in that way.
std::shared_ptr<const Registry> SpyOnAll(const Registry& registry, SpyReport& report);

// Turns oneDNN's primitive cache off while it lasts. That cache ignores some strides, so a hit can
// hide a descriptor that oneDNN would misread.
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
