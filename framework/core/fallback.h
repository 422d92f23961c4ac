// A kernel may be right for some values only. The framework tests the data of each call, and gives
// the other calls to the op's next candidate.

#ifndef OARLOCK_FRAMEWORK_CORE_FALLBACK_H_
#define OARLOCK_FRAMEWORK_CORE_FALLBACK_H_

#include <functional>

#include "oarlock/framework/core/kernel.h"

namespace oarlock::internal {

// The range of the elements of an f32 tensor in any layout.
ValueRange RangeOf(const Tensor& tensor);

// Settles the conditions on constant inputs and removes them from the contract. It declines if one
// does not hold.
void CheckConstants(const Problem& problem, Contract& contract);

// Makes the contract's function test the remaining conditions. `prepare_next` is called when one
// fails for the first time, and gives the contract that then takes the call.
void AddFallback(const Problem& problem, Contract& contract,
                 std::function<Contract()> prepare_next);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_CORE_FALLBACK_H_
