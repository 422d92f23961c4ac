// Packs a matrix into the panels that panels.h describes.

#include "oarlock/kernels/tuned/gemm/panels.h"

#include <Eigen/Core>
#include <algorithm>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

Panels::Panels(int64_t depth, int64_t columns, int64_t max_vectors)
    : simd_(SimdGemm()),
      depth_(depth),
      columns_(columns),
      vectors_(CeilDiv(columns, simd_.lanes)),
      count_(CeilDiv(vectors_, max_vectors)) {
  // An even number of panels divides better between threads. One more panel costs nothing as long
  // as each is still three vectors wide.
  if (count_ % 2 == 1 && vectors_ >= 3 * (count_ + 1)) ++count_;
}

void Panels::Multiply(Rows a, int64_t rows, const float* packed, float* y, int64_t y_stride) const {
  for (int64_t i = 0; i < count_; ++i) {
    for (int64_t k = 0; k == 0 || k < depth_; k += kMaxPartDepth) {
      simd_.multiply({.a = {a.data + k, a.stride, a.offsets},
                      .rows = rows,
                      .taps = kOneTap,
                      .depth = std::min(kMaxPartDepth, depth_ - k),
                      .panel = packed + Offset(i) + k * Width(i),
                      .columns = Columns(i),
                      .y = y + Begin(i),
                      .y_stride = y_stride,
                      .accumulate = k > 0,
                      .next = i == 0 ? Ahead(a.data, rows * a.stride) : std::span<const float>()});
    }
  }
}

void Panels::Pack(const Source& source, int64_t panel, float* to) const {
  const int64_t width = Width(panel);
  const int64_t columns = Columns(panel);
  const int64_t channels = depth_ / source.taps;
  const float* first = source.data + Begin(panel) * source.column_stride;
  if (columns < width) std::fill_n(to, depth_ * width, 0.F);
  int64_t c = 0;
  // If the source is the transpose of the panel, move it in 4 x 4 squares.
  if (source.channel_stride == 1 && source.taps == 1 && columns % 4 == 0) {
    using Stride = Eigen::OuterStride<>;
    using Square = Eigen::Map<Eigen::Matrix4f, 0, Stride>;
    using ConstSquare = Eigen::Map<const Eigen::Matrix4f, 0, Stride>;
    for (; c + 4 <= channels; c += 4) {
      for (int64_t n = 0; n < columns; n += 4) {
        Eigen::Matrix4f square =
            ConstSquare(first + n * source.column_stride + c, Stride(source.column_stride));
        square.transposeInPlace();
        Square(to + c * width + n, Stride(width)) = square;
      }
    }
  }
  for (; c < channels; ++c) {
    for (int64_t tap = 0; tap < source.taps; ++tap) {
      const float* from = first + c * source.channel_stride + tap * source.tap_stride;
      float* row = to + (tap * channels + c) * width;
      if (source.column_stride == 1) {
        std::copy_n(from, columns, row);
      } else {
        for (int64_t n = 0; n < columns; ++n) row[n] = from[n * source.column_stride];
      }
    }
  }
}

void Panels::Pack(const Source& source, std::byte* packed) const {
  ParallelFor(count_, GrainFor(depth_ * Width(0)), [&](int64_t begin, int64_t end) {
    for (int64_t panel = begin; panel < end; ++panel)
      Pack(source, panel, reinterpret_cast<float*>(packed) + Offset(panel));
  });
}

}  // namespace oarlock::internal::kernels::tuned
