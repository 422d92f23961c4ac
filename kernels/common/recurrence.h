// The loop of a recurrent op, for kernels that differ only in how they multiply by the weights.
//
//   for each direction:
//     for each chunk of steps:
//       projected = x[chunk] x input weights          (one product of many rows)
//       for each step of the chunk:
//         sums = hidden x recurrent weights           (one row for each sample)
//         for each sample: apply the gates, and update its states

#ifndef OARLOCK_KERNELS_COMMON_RECURRENCE_H_
#define OARLOCK_KERNELS_COMMON_RECURRENCE_H_

#include <cstdint>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/nn/recurrent.h"

namespace oarlock::internal::kernels {

// Some consecutive gates of one direction's input or recurrent weights.
struct GateWeights {
  Recurrent::Operand input;
  int direction;
  int first_gate;
  int gates;
};

// It must set y to a times the transpose of the weights. Both have `rows` dense rows.
template <class T>
using GateProduct = FunctionRef<void(const GateWeights&, const T* a, int64_t rows, T* y)>;

// Returns how many rows of x are multiplied by the input weights at once.
int64_t RowsPerChunk(const Dims& x);
int64_t RecurrenceScratchBytes(const Recurrent& op, const PrepareContext& p);

// All tensors but the weights must be row-major. T is float or double.
template <class T>
void RunRecurrence(const Recurrent& op, ExecutionContext& c, GateProduct<T> multiply);

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_RECURRENCE_H_
