// Exposes convolutions and matmuls as plain functions, so that the plain and the fused kernels
// share them.

#ifndef OARLOCK_KERNELS_NATIVE_NN_PRODUCTS_H_
#define OARLOCK_KERNELS_NATIVE_NN_PRODUCTS_H_

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/math/matmul.h"
#include "oarlock/framework/ops/nn/conv.h"

namespace oarlock::internal::kernels::native {

// The tensors of one call. All but the weights are row-major.
struct ProductTensors {
  const Tensor& x;
  const Tensor& weights;
  // This is null if there is no bias.
  const Tensor* bias;
  Tensor& y;
  std::byte* scratch;
};

// The reference code of a convolution or a matmul, set up for the dims of a problem.
struct PlainProduct {
  // The weights must have this layout.
  Layout weights;
  int64_t scratch_bytes;
  std::function<void(const ProductTensors&)> run;
};

// Sets up the product of an op. `dtype` is the type that it computes in, which for an int8 op is
// not that of the inputs.
PlainProduct PlainProductOf(const Conv& op, DType dtype, const PrepareContext& p);
PlainProduct PlainProductOf(const ConvTranspose& op, DType dtype, const PrepareContext& p);
PlainProduct PlainProductOf(const Matmul& op, DType dtype, const PrepareContext& p);

// Builds the kernel of a convolution or a matmul without post-ops.
template <class T>
Prepared PrepareProduct(const T& op, PrepareContext& p) {
  const PlainProduct product = PlainProductOf(op, p.input(0).dtype, p);
  return Prepared(p)
      .Want(1, product.weights)
      .Scratch(product.scratch_bytes)
      .Run([product](ExecutionContext& c) {
        product.run({c.input(0), c.input(1), c.num_inputs() > 2 ? &c.input(2) : nullptr,
                     c.output(0), c.scratch()});
      });
}

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_NN_PRODUCTS_H_
