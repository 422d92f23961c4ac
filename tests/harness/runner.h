// Declares the part of the harness that runs a record.

#ifndef OARLOCK_TESTS_HARNESS_RUNNER_H_
#define OARLOCK_TESTS_HARNESS_RUNNER_H_

#include <memory>
#include <string>
#include <vector>

#include "oarlock/tests/harness/record.h"

namespace oarlock::test::internal {

// Runs every kernel of the record's op.
Outcome RunRecord(const Record& record, const std::shared_ptr<const Registry>& registry,
                  const Settings& settings = {});

// Throws if the settings name an unknown layout or backend.
void CheckSettings(const Registry& registry, const Settings& settings);

// Returns whether the kernel takes only some problems by design, and so needs its own record.
bool IsSelective(const Registry& registry, const Kernel& kernel);

// Returns whether the kernel is just the op's reference kernel, offered again at a higher priority.
// The test of the reference kernel then covers its code.
bool IsPromoted(const Registry& registry, const Kernel& kernel);

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_RUNNER_H_
