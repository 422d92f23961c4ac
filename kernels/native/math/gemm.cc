// Implements GemmAdd with Eigen, one tile at a time.

#include "oarlock/kernels/native/math/gemm.h"

#include <Eigen/Core>
#include <algorithm>

namespace oarlock::internal::kernels::native {

static_assert(kGemmTile * kGemmTile * sizeof(double) <= EIGEN_STACK_ALLOCATION_LIMIT);

template <class T>
void GemmAdd(int64_t m, int64_t n, int64_t k, const T* a, int64_t a_stride, const T* b,
             int64_t b_stride, T* c, int64_t c_stride) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using In = Eigen::Map<const Matrix, Eigen::Unaligned, Eigen::OuterStride<>>;
  using Out = Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>;
  for (int64_t i = 0; i < m; i += kGemmTile) {
    const int64_t rows = std::min(kGemmTile, m - i);
    for (int64_t j = 0; j < n; j += kGemmTile) {
      const int64_t columns = std::min(kGemmTile, n - j);
      Out tile(c + i * c_stride + j, rows, columns, c_stride);
      const auto add = [&](Out sums, int64_t begin, int64_t end) {
        for (int64_t l = begin; l < end; l += kGemmTile) {
          const int64_t depth = std::min(kGemmTile, end - l);
          sums.noalias() += In(a + i * a_stride + l, rows, depth, a_stride) *
                            In(b + l * b_stride + j, depth, columns, b_stride);
        }
      };
      // A very long sum goes in stretches, each summed from zero, so that it does not drift.
      constexpr int64_t kStretch = kGemmTile * kGemmTile;
      add(tile, 0, std::min(k, kStretch));
      for (int64_t l = kStretch; l < k; l += kStretch) {
        Matrix part = Matrix::Zero(rows, columns);
        add(Out(part.data(), rows, columns, columns), l, std::min(k, l + kStretch));
        tile += part;
      }
    }
  }
}

template decltype(GemmAdd<float>) GemmAdd<float>;
template decltype(GemmAdd<double>) GemmAdd<double>;
template decltype(GemmAdd<uint32_t>) GemmAdd<uint32_t>;
template decltype(GemmAdd<uint64_t>) GemmAdd<uint64_t>;

}  // namespace oarlock::internal::kernels::native
