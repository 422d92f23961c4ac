#ifndef OARLOCK_KERNELS_COMMON_BROADCAST_H_
#define OARLOCK_KERNELS_COMMON_BROADCAST_H_

#include <span>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal::kernels {

// A function of two elements, over loops whose operands are the result, a and b.
struct Binary {
  // One of these is set.
  BinaryLoop run = nullptr;
  BinaryRowsLoop rows = nullptr;
  int64_t size = 0;  // Of an element of a or b.
  int64_t result_size = 0;

  // `data` points at the element with this offset.
  struct Source {
    const std::byte* data;
    int64_t offset = 0;
  };
  // The trips [begin, end). The result is dense, and `y` is where trip `begin` goes.
  void operator()(std::span<const Loop> loops, int64_t begin, int64_t end, Source a, Source b,
                  std::byte* y) const;
};

// Every kind, for every number type.
Binary BinaryFor(BinaryKind kind, DType dtype);

// The kernel of an op on two operands that broadcast. An element takes `cost` simple operations.
Prepared PrepareBroadcast(const PrepareContext& p, Binary binary, int64_t cost = 1);

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_BROADCAST_H_
