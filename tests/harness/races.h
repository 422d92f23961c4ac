// Checks that calls of one prepared kernel are independent: neither an earlier call nor one on
// another thread may change a result.

#ifndef OARLOCK_TESTS_HARNESS_RACES_H_
#define OARLOCK_TESTS_HARNESS_RACES_H_

#include <string>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tests/harness/guarded.h"

namespace oarlock::test::internal {

// One call of a kernel, on guarded copies of the tensors that a real call had.
class RecordedCall {
 public:
  // This runs the kernel once, to learn what the call gives when nothing disturbs it.
  RecordedCall(const oarlock::internal::Contract& contract, ExecutionContext& real);

  // Takes another call of the same prepared kernel, with other data. Returns how the two disturb
  // each other, or "".
  std::string FindInterference(RecordedCall& other);

 private:
  void Run();
  bool GaveTheSame() const;

  Op op_;
  KernelFunction run_;
  oarlock::internal::ThreadScope::State threads_;
  std::vector<Guarded> memory_;  // The outputs come first, and then the inputs and the scratch.
  oarlock::internal::KernelFrame frame_;
  std::vector<Tensor> expected_;
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_RACES_H_
