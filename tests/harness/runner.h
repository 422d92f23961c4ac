#ifndef OARLOCK_TESTS_HARNESS_RUNNER_H_
#define OARLOCK_TESTS_HARNESS_RUNNER_H_

#include <memory>
#include <string>
#include <vector>

#include "oarlock/tests/harness/op_test.h"

namespace oarlock::test::internal {

// Runs every kernel of the record's op, and returns a message for each failure.
std::vector<std::string> RunRecord(const Record& record,
                                   const std::shared_ptr<const Registry>& registry);

// Throws if --test_layout or --test_backend names nothing.
void CheckHarnessFlags(const Registry& registry);

// Whether the kernel takes only some problems by design, and so needs a record of its own.
bool IsSelective(const Registry& registry, const Kernel& kernel);

// Whether it is only another kernel of the same name, offered again at a higher priority. Testing
// that other kernel tests this one's code.
bool IsPromoted(const Registry& registry, const Kernel& kernel);

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_RUNNER_H_
