// Packs a matrix into the panels that panels.h describes.

#include "oarlock/kernels/tuned/gemm/panels.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "oarlock/kernels/common/simd/loops.h"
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

Panels Panels::StoredAs(DType dtype) const {
  Panels panels = *this;
  panels.stored_ = dtype;
  return panels;
}

void Panels::MultiplyCorner(Rows a, int64_t rows, const float* packed, float* y, int64_t y_stride,
                            int64_t depth, int64_t panels) const {
  for (int64_t i = 0; i < panels; ++i) {
    for (int64_t k = 0; k == 0 || k < depth; k += kMaxPartDepth) {
      simd_.multiply({.a = {a.data + k, a.stride, a.offsets},
                      .rows = rows,
                      .taps = kOneTap,
                      .depth = std::min(kMaxPartDepth, depth - k),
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

// One panel at a time would take a single cache line from each page of a wide matrix.
void Panels::PackRows(const Source& source, int64_t begin, int64_t end, std::byte* packed) const {
  constexpr int64_t kPanelsAtOnce = 32;
  constexpr int64_t kRowsAtOnce = 16;
  const int64_t size = SizeOf(stored_);
  const CastLoop narrow = stored_ != DType::kF32 ? SimdHalfCast(DType::kF32, stored_) : nullptr;
  std::array<float, kRowsAtOnce * kMaxWidth> wide;
  for (; begin < end; begin += kPanelsAtOnce) {
    for (int64_t k = 0; k < depth_; k += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, depth_ - k);
      for (int64_t panel = begin; panel < std::min(end, begin + kPanelsAtOnce); ++panel) {
        const int64_t width = Width(panel);
        const int64_t columns = Columns(panel);
        const float* from = source.data + k * source.channel_stride + Begin(panel);
        std::byte* to = packed + (Offset(panel) + k * width) * size;
        float* floats = narrow != nullptr ? wide.data() : reinterpret_cast<float*>(to);
        if (columns < width) std::fill_n(floats, rows * width, 0.F);
        for (int64_t row = 0; row < rows; ++row)
          std::copy_n(from + row * source.channel_stride, columns, floats + row * width);
        if (narrow != nullptr) narrow(floats, to, rows * width);
      }
    }
  }
}

void Panels::Pack(const Source& source, std::byte* packed) const {
  ParallelFor(count_, GrainFor(depth_ * Width(0)), [&](int64_t begin, int64_t end) {
    if (source.column_stride == 1 && source.taps == 1) return PackRows(source, begin, end, packed);
    const bool narrows = stored_ != DType::kF32;
    std::vector<float> wide(narrows ? depth_ * widest() : 0);
    for (int64_t panel = begin; panel < end; ++panel) {
      float* to = reinterpret_cast<float*>(packed) + FloatsFor(Offset(panel));
      Pack(source, panel, narrows ? wide.data() : to);
      if (narrows) SimdHalfCast(DType::kF32, stored_)(wide.data(), to, depth_ * Width(panel));
    }
  });
}

void Panels::Unpack(const std::byte* packed, const Source& source, float* to) const {
  const int64_t channels = depth_ / source.taps;
  const CastLoop widen = stored_ != DType::kF32 ? SimdHalfCast(stored_, DType::kF32) : nullptr;
  std::array<float, kMaxWidth> wide;
  for (int64_t panel = 0; panel < count_; ++panel) {
    const int64_t width = Width(panel);
    const int64_t columns = Columns(panel);
    for (int64_t k = 0; k < depth_; ++k) {
      const float* row =
          reinterpret_cast<const float*>(packed) + FloatsFor(Offset(panel) + k * width);
      if (widen != nullptr) widen(std::exchange(row, wide.data()), wide.data(), width);
      float* first = to + Begin(panel) * source.column_stride + k / channels * source.tap_stride +
                     k % channels * source.channel_stride;
      for (int64_t n = 0; n < columns; ++n) first[n * source.column_stride] = row[n];
    }
  }
}

DType NarrowestExactDType(const Tensor& tensor) {
  constexpr int64_t kChunk = 2048;
  const float* data = tensor.raw<float>();
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    const CastLoop narrow = SimdHalfCast(DType::kF32, dtype);
    const CastLoop widen = SimdHalfCast(dtype, DType::kF32);
    if (narrow == nullptr) continue;
    std::atomic<bool> exact = true;
    ParallelFor(tensor.size(), GrainFor(0), [&](int64_t begin, int64_t end) {
      std::array<uint16_t, kChunk> halves;
      std::array<std::byte, kChunk * sizeof(float)> back;
      for (int64_t count = 0; begin < end && exact; begin += count) {
        count = std::min(kChunk, end - begin);
        narrow(data + begin, halves.data(), count);
        widen(halves.data(), back.data(), count);
        if (std::memcmp(back.data(), data + begin, count * sizeof(float)) != 0) exact = false;
      }
    });
    if (exact) return dtype;
  }
  return DType::kF32;
}

}  // namespace oarlock::internal::kernels::tuned
