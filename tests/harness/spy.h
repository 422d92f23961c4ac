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

// A registry in which `kernel` is its op's only one, and every other op is native. The kernel runs
// on guarded, poisoned memory: twice, and once more for each alias that it permits.
std::shared_ptr<const Registry> SpyOn(const Registry& registry, const Kernel& kernel,
                                      SpyReport& report);

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_SPY_H_
