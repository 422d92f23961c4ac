// Declares the microkernels of the quantized products. Each Simd... getter returns the code for the
// best instruction set that the CPU and the ISA cap allow.
//
// A "quad" is four consecutive bytes along the depth, which one lane of a vector holds. A "strip"
// is as many columns of weights as a vector has lanes, and a panel is two strips. Data is unsigned
// here and 8-bit weights are signed. A tensor of the other kind is shifted by 128, which flips the
// top bit of each byte.

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_LOOPS_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_LOOPS_H_

#include <array>
#include <cstdint>
#include <span>

#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

// Returns what to exclusive-or with bytes of this dtype to make them unsigned.
constexpr uint8_t FlipToUnsigned(DType dtype) { return dtype == DType::kI8 ? 0x80 : 0; }

// How the int8 microkernel sums its products exactly. int8_weights.h says when each is used.
enum class Int8Method : uint8_t {
  kVnni,
  kPairs,  // Two products are added in 16 bits.
  kFours,  // Four are, two from each of two quads.
  kWide,   // The bytes are widened to 16 bits first.
};

// The weights that int8_weights.h takes out of one strip: a vector for each listed quad.
struct Excess {
  std::span<const int32_t> quads;
  const int8_t* weights = nullptr;
};

// The arguments of the int8 microkernel, which multiplies contiguous rows by one panel.
struct Int8Args {
  Int8Method method;
  // For kWide, the rows have been through split_bytes.
  const uint8_t* a;
  int64_t rows;
  int64_t quads;  // Each row has so many.
  const int8_t* panel;
  int64_t strips;
  std::array<Excess, 2> excess;
  int32_t* sums;
  int64_t sums_stride;
  bool prefetch;  // The panel that follows is prefetched meanwhile.
};

// A run of bytes to copy, at an offset from the start of a window.
struct ByteRun {
  int64_t offset;
  int64_t count;
};

// The arguments of the loop that copies windows into rows. It may write up to a vector past each
// run, and reads nothing from `end` on.
struct WindowCopy {
  const uint8_t* x;
  const uint8_t* end;
  int64_t start;  // The first window starts here in x, and each further one `step` later.
  int64_t step;
  int64_t windows;
  std::span<const ByteRun> runs;
  uint8_t flip;
  uint8_t* rows;
  int64_t row_stride;
};

struct Int8Loops {
  void (*multiply)(const Int8Args&);
  void (*copy_windows)(const WindowCopy&);
  // Widens `count` bytes in place. The even ones stay where they are, and the odd ones go
  // AlignUp(count) further on.
  void (*split_bytes)(uint8_t* x, int64_t count);
  int32_t (*sum_bytes)(const uint8_t* x, int64_t count);
  // Writes (x ^ flip) - zero as floats, for `rows` runs of `count` bytes.
  void (*centre)(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t count, uint8_t flip,
                 float zero, float* y, int64_t y_stride);
  // Sets y[i] = table[x[i]].
  void (*look_up)(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y);
  int64_t lanes;
  int64_t tile_rows;
  // Without VNNI, pairs of products saturate, and the weights need their excess taken out.
  bool has_vnni;
};
Int8Loops SimdInt8();

// The microkernels of integer_winograd.cc, which shows their formats.
struct Int8WinogradLoops {
  // Transforms one tile, of which `pixels` has the 6 x 6 pixels. It takes `channels` from each,
  // which must be whole vectors of 16-bit values.
  void (*input)(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int16_t* transformed,
                int64_t position_stride);
  // Transforms a panel of weights into the six positions of one row.
  void (*weights)(const int8_t* panel, int64_t pairs, int row, int16_t* transformed);
  // Multiplies the tiles by a panel at one position.
  void (*multiply)(const int16_t* tiles, int64_t count, int64_t tile_stride, const int16_t* weights,
                   int64_t pairs, int32_t* products);
  // Transforms one tile of a panel's products back to 4 x 4 pixels, which lie a panel apart.
  void (*output)(const int32_t* products, int64_t position_stride, int32_t* sums);
};
Int8WinogradLoops SimdInt8Winograd();

// One post-op that is applied in registers.
struct FinishStep {
  enum class Kind : uint8_t { kLinear, kRound, kClip, kHardSwish, kLeakyRelu, kAdd, kMul, kPrelu };
  // This says what the operand of one of the last three kinds is. kWhole8 is quantized.
  enum class Form : uint8_t { kScalar, kColumns, kWhole, kWhole8 };
  Kind kind;
  // These are an activation's parameters. An 8-bit operand is ((byte ^ flip) - beta) * alpha.
  float alpha = 0;
  float beta = 0;
  int input = -1;
  Form form = Form::kScalar;
  uint8_t flip = 0;
};

// A block of a product's sums, and where it belongs in the result.
struct SumTile {
  // The sums are i32 if `column_sums` is set, and otherwise f32. Rows are whole vectors long.
  void* sums;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  int64_t channel;  // This is the output channel of column 0.
  // Row r starts at offset + row_offsets[r] in the result or, if that is null, at offset + r *
  // y_stride.
  int64_t offset;
  int64_t y_stride = 0;
  const int64_t* row_offsets = nullptr;
  // The true sum is sums[r][c] - data_zero * column_sums[c] - weight_zeros[c] * row_sums[r]. The
  // last term is left out if `row_sums` is null.
  int32_t data_zero = 0;
  const int32_t* column_sums = nullptr;
  const int32_t* weight_zeros = nullptr;
  const int32_t* row_sums = nullptr;

  int64_t OffsetOf(int64_t row) const {
    return offset + (row_offsets ? row_offsets[row] : row * y_stride);
  }
};

// One pass over a SumTile: sum * scale + bias, then the steps, and then a store.
struct FinishPass {
  float scale = 1;
  const float* channel_scales = nullptr;  // If they are set, they multiply `scale`.
  const float* bias = nullptr;
  std::span<const FinishStep> steps;
  const void* const* inputs = nullptr;  // This has the data of each of the op's inputs.
  // If it is null, the results replace the sums, as f32.
  void* y = nullptr;
  DType dtype = DType::kF32;
  // An 8-bit result is round(value * inverse_scale) + zero_point.
  float inverse_scale = 1;
  int zero_point = 0;
};
using FinishLoop = void (*)(const SumTile&, const FinishPass&);
FinishLoop SimdFinish();

// One panel of a PackedMatmul's weights. narrow_weights.h shows the format. A "word" is the values
// of one column that fill 32 bits.
struct NarrowPanel {
  const std::byte* words;
  const float* scales;
  // There is one zero point for each scale, as f32 or u8. If both are null, all equal `zero`.
  const float* float_zeros;
  const uint8_t* byte_zeros;
  float zero;
  int64_t depth;
  int64_t block_size;
  int64_t columns;
};

// Rows that are rounded to 8 bits. Within each 8 values, the even ones come first. Each `step`
// values, 16 or 32, have two floats in `terms`: their scale, and their sum.
struct RoundedRows {
  int8_t* values;
  float* terms;
  int64_t depth;
  int64_t step;

  RoundedRows From(int64_t row) const {
    return {values + row * depth, terms + row * depth / step * 2, depth, step};
  }
};

struct NarrowLoops {
  // Multiplies one row by the panel, and widens the weights in registers.
  void (*multiply_row)(const float* x, const NarrowPanel&, const RegisterEpilogue&, float* y);
  // Writes rows [begin, end) of the panel in the format of gemm/panels.h.
  void (*widen)(const NarrowPanel&, int64_t begin, int64_t end, float* widened);
  // Rounds one row, in blocks.
  void (*round_row)(const float* x, int64_t block_size, const RoundedRows&);
  // Multiplies rounded rows by a panel of 4 bits.
  void (*multiply_rounded)(const RoundedRows&, int64_t rows, const NarrowPanel&,
                           const RegisterEpilogue&, float* y, int64_t y_stride);
};
NarrowLoops SimdNarrow(int bits);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_LOOPS_H_
