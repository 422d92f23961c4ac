// Declares the f32 microkernels: the vectorised inner loops of the tuned kernels. Each Simd...
// getter returns the code for the best instruction set that the CPU and the ISA cap allow. No
// microkernel reads or writes past the last column of a row of a tensor.
//
// The tuned kernels share a few terms. A "tap" is one position of a filter window. A "panel" is a
// strip of packed weights (gemm/panels.h). A "position" is one element of a transformed Winograd
// tile. Strides and offsets count floats, not bytes.

#ifndef OARLOCK_KERNELS_TUNED_MICROKERNELS_H_
#define OARLOCK_KERNELS_TUNED_MICROKERNELS_H_

#include <cstdint>
#include <span>

#include "oarlock/kernels/common/window3d.h"
#include "oarlock/platform/dtype.h"

namespace oarlock::internal::kernels::tuned {

// The part of an epilogue that is applied while the sums are still in registers. Null pointers and
// Kind::kNone skip their step. The two residuals have the same layout as the result.
//
//   y = activation(sum + bias + before) * scale + shift + after
struct RegisterEpilogue {
  enum class Kind : uint8_t { kNone, kClip, kLeakyRelu, kPrelu, kHardSwish };

  // The bias has one value for each column.
  const float* bias = nullptr;
  // This residual is added before the activation.
  const float* before = nullptr;
  Kind kind = Kind::kNone;
  // These are the bounds of a clip, the slope of a leaky relu, or the coefficients of a hard swish.
  float alpha = 0;
  float beta = 0;
  // A prelu has one slope for each column.
  const float* slopes = nullptr;
  float scale = 1;
  float shift = 0;
  // This residual is added last.
  const float* after = nullptr;

  // Returns the epilogue for the part of the result that starts at this element offset and column.
  RegisterEpilogue At(int64_t offset, int64_t column) const {
    RegisterEpilogue part = *this;
    if (bias != nullptr) part.bias += column;
    if (slopes != nullptr) part.slopes += column;
    if (before != nullptr) part.before += offset;
    if (after != nullptr) part.after += offset;
    return part;
  }
};

// Locates the rows of a matrix product's left operand. Row i starts at data + offsets[i] or, if
// `offsets` is null, at data + i * stride.
struct Rows {
  const float* data = nullptr;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;
  // If `offsets` is set, this is the input that later rows will read, so that it can be prefetched.
  // It is empty if that is not known.
  std::span<const float> next;

  Rows From(int64_t row) const {
    return offsets ? Rows{data, 0, offsets + row} : Rows{data + row * stride, stride};
  }
};

// Returns the `count` floats that follow the `count` floats at `data`. They are only prefetched, so
// they need not exist.
inline std::span<const float> Ahead(const float* data, int64_t count) {
  return {data + count, static_cast<size_t>(count)};
}

// Cuts `all` into `parts` equal slices, and returns slice number `part`.
inline std::span<const float> SliceOf(std::span<const float> all, int64_t part, int64_t parts) {
  return all.subspan(all.size() / parts * part, all.size() / parts);
}

// The arguments of the GEMM microkernel, which multiplies `rows` rows by one panel. A row need not
// be contiguous: it consists of `depth` consecutive floats at each of the offsets in `taps`.
struct GemmArgs {
  Rows a;
  int64_t rows;
  std::span<const int64_t> taps;
  int64_t depth;
  const float* panel;
  int64_t columns;
  float* y;
  int64_t y_stride;
  // If this is set, the sums start from zero instead of the bias, and are added to what y holds.
  bool accumulate = false;
  // The microkernel prefetches this memory while it computes, as far as it has time to.
  std::span<const float> next;

  RegisterEpilogue epilogue;
};
// This is the `taps` of a product whose rows are contiguous.
inline constexpr int64_t kOneTap[] = {0};

// The GEMM microkernel for this CPU, with the size of its register tile.
struct GemmMicrokernel {
  void (*multiply)(const GemmArgs&);
  int64_t lanes;
  // A panel is at most this many vectors wide.
  int64_t max_vectors;
  // A register tile of the widest panel has this many rows.
  int64_t tile_rows;
};
GemmMicrokernel SimdGemm();

// Up to this many rows, a product is bound by reading its weights.
inline constexpr int64_t kFewRows = 8;
// Multiplies at most kFewRows contiguous rows by one panel of any depth, whose elements are stored
// as f32, bf16 or f16. It ignores `taps`, `accumulate` and `next`.
using FewRowsLoop = void (*)(const GemmArgs&);
FewRowsLoop SimdFewRows(DType stored);

// A matrix that is read where it lies.
struct StridedMatrix {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  // Says whether the rows or the columns are contiguous, as VectorTimesMatrix needs.
  bool has_contiguous_rows() const { return columns == 1 || column_stride == 1; }
  bool has_contiguous_lines() const {
    return has_contiguous_rows() || rows == 1 || row_stride == 1;
  }
};
// Sets y to the row vector x times the matrix.
using VectorTimesMatrixLoop = void (*)(const float* x, const StridedMatrix& matrix, float* y);
VectorTimesMatrixLoop SimdVectorTimesMatrix();

// Copies `rows` contiguous rows of `width` floats to rows that lie `stride` apart, and prefetches
// the same amount of the input that follows.
using CopyRowsLoop = void (*)(const float* x, int64_t width, int64_t rows, float* y,
                              int64_t stride);
CopyRowsLoop SimdCopyRows();

// For each pixel i, sets sizes[i] = max(sizes[i], |x[i * stride + c] * gains[c]| over all channels
// c). A NaN counts as larger than any number.
using PixelSizeLoop = void (*)(const float* x, int64_t stride, const float* gains, int64_t channels,
                               int64_t pixels, float* sizes);
PixelSizeLoop SimdPixelSizes();

// Describes one channels-last image and the convolution window that slides over it.
struct Image {
  WindowAxis h;
  WindowAxis w;
  int64_t channels;
};

// Selects the Winograd tiles [first, first + count), numbered through the whole batch, and gives
// the layout of their transformed values. The positions of one tile lie `position_stride` apart,
// and consecutive tiles lie `tile_stride` apart.
struct WinogradTiles {
  Image image;
  int64_t first;
  int64_t count;
  int64_t tile_stride;
  int64_t position_stride;
  // The input transform stores the vector that starts at channel c at offset c * channel_factor.
  int64_t channel_factor = 1;
  // If this is not zero, the input transform reads only the first so many channels of each pixel.
  int64_t max_channels = 0;
};
// Maps the outputs of Winograd tiles to pixels of a channels-last result. Along each axis, output i
// goes to pixel i * stride + offset. Outputs that fall outside the result are dropped.
struct OutputMap {
  struct Axis {
    int64_t size;
    int64_t stride = 1;
    int64_t offset = 0;

    int64_t At(int64_t output) const { return output * stride + offset; }
    bool Has(int64_t place) const { return static_cast<uint64_t>(place) < size; }
  };
  Axis h;
  Axis w;
  int64_t channels;
};
// The three transforms of one two-dimensional Winograd variant.
struct WinogradLoops {
  void (*input)(const WinogradTiles& tiles, const float* x, float* transformed);
  // Transforms `columns` channels of the products back, applies the epilogue and stores them.
  void (*output)(const WinogradTiles& tiles, const float* products, int64_t columns,
                 const OutputMap& out_map, const RegisterEpilogue& epilogue, float* y);
  // Transforms `count` weights for each tap into `count` weights for each position. `count` must be
  // a multiple of the vector width.
  void (*weights)(const float* taps, int64_t count, float* transformed);
};
// Multiplies four transformed F(4x4, 3x3) tiles by 16 filters whose taps it transforms in
// registers. The layouts are [channels / 16, 36, 4, 16] for `tiles`, [channels, 9, 16] for `taps`
// and [36, 4, 16] for `products`. Meanwhile it prefetches slice `part` of `parts` of the next 16
// filters. The getter returns null without AVX-512.
using InRegisterProducts = void (*)(const float* tiles, const float* taps, int64_t channels,
                                    float* products, int64_t part, int64_t parts);
InRegisterProducts SimdInRegisterProducts();

// Returns the transforms for tiles of `side` x `side` outputs: F(2x2, 3x3), F(3x3, 2x2) or F(4x4,
// 3x3). The pointers are null without AVX2.
WinogradLoops SimdWinograd(int64_t side);

// The adjoints of F(4x4, 3x3)'s output and weight transforms. The gradient of the weights needs
// these two as well as the usual input transform.
struct WinogradAdjoints {
  // Applies the adjoint of the output transform. The image's input is the upstream gradient.
  void (*upstream)(const WinogradTiles& tiles, const float* dy, float* transformed);
  // Says where `taps` writes the gradient. Each tap is a matrix with `columns` columns whose rows
  // lie `stride` apart, and the taps lie `tap_stride` apart.
  struct Taps {
    float* data;
    int64_t columns;
    int64_t stride;
    int64_t tap_stride;
    // If this is set, the gradient is added to what `data` holds.
    bool add;
  };
  // Applies the adjoint of the weight transform to `rows` rows of `width` sums at each position.
  void (*taps)(const float* sums, int64_t rows, int64_t width, int64_t position_stride,
               const Taps& taps);
};
// The pointers are null without AVX2.
WinogradAdjoints SimdWinogradAdjoints();

// A tile of the one-dimensional F(4, 4), which makes four outputs from four taps, has 7 positions.
inline constexpr int kLinePositions = 7;
// Selects one-dimensional tiles. A group is `dilation` tiles whose pixels interleave, and so covers
// 4 * dilation consecutive outputs. The strides mean what they do in WinogradTiles.
struct LineTiles {
  int64_t groups;
  int64_t dilation;
  // This is also the distance from one pixel to the next.
  int64_t channels;
  int64_t tile_stride;
  int64_t position_stride;
};
// The three transforms of F(4, 4).
struct LineLoops {
  // `x` must include the padding, and must extend three dilated taps past the last group.
  void (*input)(const LineTiles& tiles, const float* x, float* transformed);
  // Transforms `columns` channels back, and stores only the first `pixels` outputs.
  void (*output)(const LineTiles& tiles, const float* products, int64_t columns, int64_t pixels,
                 const RegisterEpilogue& epilogue, float* y);
  // Transforms four taps of `count` weights each into the first six positions, `stride` apart. The
  // seventh position equals the last tap, and the caller copies it.
  void (*weights)(const float* taps, int64_t count, int64_t stride, float* transformed);
};
LineLoops SimdLine();

// The arguments of the depthwise microkernel, which computes the output rows [begin, end).
// conv/depthwise.cc shows how the weights are packed.
struct DepthwiseRows {
  Image image;
  const float* x;
  // This is the distance from one input pixel to the next.
  int64_t x_stride;
  // `x` points at this row of the input image.
  int64_t first_row;
  const float* weights;
  float* y;
  int64_t y_stride;
  int64_t begin;
  int64_t end;
  RegisterEpilogue epilogue;
};
using DepthwiseLoop = void (*)(const DepthwiseRows&);
// Returns the microkernel for a window of this width and stride, or null without AVX2.
DepthwiseLoop SimdDepthwise(const WindowAxis& w);

// At most this many input rows may contribute to one output row of an overlap-add.
inline constexpr int kMaxOverlaps = 32;

// The arguments of the overlap-add microkernel. It sums part of one output row of a transposed
// convolution from the products of each input pixel with each tap.
//
// Run q is the pixels [q * stride, (q + 1) * stride) of the output before its padding is cropped.
// For each step, the taps [step * stride, (step + 1) * stride) of input pixel q - step land on run
// q, in the same order.
struct Overlaps {
  WindowAxis w;
  int64_t channels;
  // There is one pointer for each input row that contributes to this output row. It points at the
  // products of pixel `first_pixel` with the row of taps that makes the contribution.
  std::span<const float* const> rows;
  int64_t first_pixel;
  int64_t pixel_stride;
  // The runs [begin, end) are computed.
  int64_t begin;
  int64_t end;
  // This points at the start of the output row.
  float* y;
  // The bias and the slopes must have a value for each of a run's stride * channels elements.
  RegisterEpilogue epilogue;
};
using OverlapLoop = void (*)(const Overlaps&);
OverlapLoop SimdOverlaps();

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_MICROKERNELS_H_
