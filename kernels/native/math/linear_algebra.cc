// The kernels for determinants and grouped matmuls.

#include <Eigen/LU>
#include <algorithm>
#include <numeric>
#include <utility>

#include "oarlock/framework/ops/math/linear_algebra.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/math/gemm.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// The factors are computed in f64, so that their product does not overflow on its way.
Prepared PrepareDeterminant(const Determinant&, PrepareContext& p) {
  const int64_t size = p.input(0).dims.back();
  const int64_t workers = std::min<int64_t>(p.threads(), NumElements(p.output(0).dims));
  return Prepared(p)
      .Scratch(workers * size * size * SizeOf(DType::kF64))
      .Run([size](ExecutionContext& c) {
        ParallelFor(
            c.output(0).size(), GrainFor(size * size * size),
            [&](int64_t begin, int64_t end, int worker) {
              Eigen::Map<Eigen::MatrixXd> matrix(c.scratch<double>() + worker * size * size, size,
                                                 size);
              FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
                for (int64_t i = begin; i < end; ++i) {
                  std::copy_n(c.input(0).raw<T>() + i * size * size, size * size, matrix.data());
                  const double value =
                      size == 0
                          ? 1
                          : Eigen::PartialPivLU<Eigen::Ref<Eigen::MatrixXd>>(matrix).determinant();
                  c.output(0).mutable_raw<T>()[i] = static_cast<T>(value);
                }
              });
            });
      });
}

// The choices are sorted by their matrix, so that each matrix multiplies a tile of rows at a time.
// A task is one matrix's tile of columns.
template <class T>
void MultiplyGroups(ExecutionContext& c) {
  const Dims& dims = c.input(1).dims();
  const int64_t depth = dims[1];
  const int64_t width = dims[2];
  const int64_t count = c.input(2).size();
  const int64_t choices_of_row = c.input(2).dims()[1];
  const auto* choices = c.input(2).raw<int64_t>();
  for (int64_t i = 0; i < count; ++i)
    OARLOCK_ENFORCE(choices[i] >= 0 && choices[i] < dims[0], "index ", choices[i],
                    " is out of range for ", dims[0], " matrices");
  const std::span<int64_t> order(c.scratch<int64_t>(), count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(choices[i], i); });

  const int64_t tiles = CeilDiv(width, kGemmTile);
  ParallelTasks(dims[0] * tiles, [&](TaskQueue& tasks, int worker) {
    T* rows = reinterpret_cast<T*>(order.data() + count) + worker * kGemmTile * (depth + kGemmTile);
    T* sums = rows + kGemmTile * depth;
    for (int64_t task = 0; tasks.Next(task);) {
      const int64_t matrix = task / tiles;
      const int64_t column = task % tiles * kGemmTile;
      const int64_t columns = std::min(kGemmTile, width - column);
      const auto chosen =
          std::ranges::equal_range(order, matrix, {}, [&](int64_t i) { return choices[i]; });
      for (int64_t first = 0; first < std::ssize(chosen); first += kGemmTile) {
        const int64_t height = std::min<int64_t>(kGemmTile, std::ssize(chosen) - first);
        for (int64_t i = 0; i < height; ++i)
          std::copy_n(c.input(0).raw<T>() + chosen[first + i] / choices_of_row * depth, depth,
                      rows + i * depth);
        std::fill_n(sums, height * columns, T{0});
        if (depth > 0)
          GemmAdd(height, columns, depth, rows, depth,
                  c.input(1).raw<T>() + matrix * depth * width + column, width, sums, columns);
        for (int64_t i = 0; i < height; ++i)
          std::copy_n(sums + i * columns, columns,
                      c.output(0).mutable_raw<T>() + chosen[first + i] * width + column);
      }
    }
  });
}

Prepared PrepareGroupedMatmul(const GroupedMatmul&, PrepareContext& p) {
  const TensorDesc& rows = p.input(0);
  const int64_t tile_bytes = kGemmTile * (rows.dims[1] + kGemmTile) * SizeOf(rows.dtype);
  return Prepared(p)
      .Scratch(NumElements(p.input(2).dims) * SizeOf(DType::kI64) + p.threads() * tile_bytes)
      .Run([](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { MultiplyGroups<T>(c); });
      });
}

}  // namespace

void RegisterLinearAlgebra(Registry& registry) {
  AddKernel<Determinant>(registry, "lu", FloatTypes::DTypes(), PrepareDeterminant);
  AddKernel<GroupedMatmul>(registry, "gemm", FloatTypes::DTypes(), PrepareGroupedMatmul);
}

}  // namespace oarlock::internal::kernels::native
