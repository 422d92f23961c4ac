// The matmul kernel. Each task computes one tile of one matrix of the batch.

#include "oarlock/framework/ops/math/matmul.h"

#include <algorithm>
#include <type_traits>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/math/gemm.h"
#include "oarlock/kernels/native/nn/products.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

using MatmulTypes = Types<float, double, int32_t, uint32_t, int64_t, uint64_t>;

template <class T>
void Multiply(const Tensor& x, const Tensor& y, Tensor& result) {
  const Dims& dims = result.dims();
  const int64_t m = dims[dims.size() - 2];
  const int64_t n = dims.back();
  const int64_t k = x.dims().back();
  const int64_t across = CeilDiv(n, kGemmTile);
  const int64_t tiles = CeilDiv(m, kGemmTile) * across;
  const int64_t cost = std::min(m, kGemmTile) * std::min(n, kGemmTile) * k / 8;
  ParallelFor(result.size() / (m * n) * tiles, GrainFor(cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t batch = task / tiles;
      const int64_t i = task % tiles / across * kGemmTile;
      const int64_t j = task % across * kGemmTile;
      const int64_t rows = std::min(kGemmTile, m - i);
      const int64_t columns = std::min(kGemmTile, n - j);
      T* out = result.mutable_raw<T>() + (batch * m + i) * n + j;
      for (int64_t row = 0; row < rows; ++row) std::fill_n(out + row * n, columns, T{0});
      if (k == 0) continue;
      GemmAdd(rows, columns, k, x.raw<T>() + BatchOffset(x.desc(), dims, batch) + i * k, k,
              y.raw<T>() + BatchOffset(y.desc(), dims, batch) + j, n, out, n);
    }
  });
}

void MultiplyAnyType(const ProductTensors& t) {
  MatmulTypes::Dispatch(t.x.dtype(), [&]<class T>() {
    // Integers are multiplied as unsigned, which gives the same bits and is allowed to wrap round.
    using Number = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                               std::type_identity<T>>::type;
    Multiply<Number>(t.x, t.weights, t.y);
  });
}

}  // namespace

PlainProduct PlainProductOf(const Matmul&, DType, const PrepareContext& p) {
  return {Layout::RowMajor(p.input(1).dims), 0, MultiplyAnyType};
}

void RegisterMatmul(Registry& registry) {
  AddKernel<Matmul>(registry, "matmul", MatmulTypes::DTypes(), PrepareProduct<Matmul>);
}

}  // namespace oarlock::internal::kernels::native
