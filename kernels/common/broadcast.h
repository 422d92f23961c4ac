// Applies a binary elementwise function to two tensors that broadcast against each other.

#ifndef OARLOCK_KERNELS_COMMON_BROADCAST_H_
#define OARLOCK_KERNELS_COMMON_BROADCAST_H_

#include <span>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal::kernels {

// A binary function that runs over a loop nest whose three operands are the result, a and b.
struct Binary {
  // Exactly one of these is set. `run` handles one run of elements in a call, and `rows` several.
  BinaryLoop run = nullptr;
  BinaryRowsLoop rows = nullptr;
  // These are the sizes in bytes of an element of a or b, and of an element of the result.
  int64_t size = 0;
  int64_t result_size = 0;

  // Locates an operand. `data` points at the element with offset `offset`, so that a buffer can
  // hold just a part of a tensor.
  struct Source {
    const std::byte* data;
    int64_t offset = 0;
  };
  // Computes the iterations [begin, end) of the loop nest. The result is dense, and `y` points at
  // the element for iteration `begin`.
  void operator()(std::span<const Loop> loops, int64_t begin, int64_t end, Source a, Source b,
                  std::byte* y) const;
};

// Returns the function for any kind and any number type.
Binary BinaryFor(BinaryKind kind, DType dtype);

// Builds the kernel of an op on two operands that broadcast. `cost` is the number of simple
// operations for one element, which decides how the work is split between threads.
Prepared PrepareBroadcast(const PrepareContext& p, Binary binary, int64_t cost = 1);

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_BROADCAST_H_
