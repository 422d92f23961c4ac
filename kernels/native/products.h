// The plain kernels that the fused ones build on. Each gives a row-major result.
#ifndef OARLOCK_KERNELS_NATIVE_PRODUCTS_H_
#define OARLOCK_KERNELS_NATIVE_PRODUCTS_H_

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/conv.h"
#include "oarlock/framework/ops/matmul.h"

namespace oarlock::internal::native {

Prepared PrepareProduct(const Conv& op, PrepareContext& p);
Prepared PrepareProduct(const ConvTranspose& op, PrepareContext& p);
Prepared PrepareProduct(const Matmul& op, PrepareContext& p);

// Where the operand's matrix for one matrix of a matmul's result starts.
int64_t BatchOffset(const Geometry& operand, const Dims& result, int64_t batch);

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_PRODUCTS_H_
