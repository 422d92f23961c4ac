// The vector loops of the tuned kernels, in f32. Each getter picks the code for this CPU under the
// cap. None of them touches memory past a row's last column.

#ifndef OARLOCK_KERNELS_TUNED_MICROKERNELS_H_
#define OARLOCK_KERNELS_TUNED_MICROKERNELS_H_

#include <cstdint>
#include <span>

#include "oarlock/kernels/common/window3d.h"

namespace oarlock::internal::kernels::tuned {

// What happens to sums while they are still in registers, in the order of the members. Those that
// are null are left out.
struct RegisterEpilogue {
  enum class Kind : uint8_t { kNone, kClip, kLeakyRelu, kPrelu, kHardSwish };

  const float* bias = nullptr;    // For each column.
  const float* before = nullptr;  // Added. It lies as the result does.
  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
  const float* slopes = nullptr;  // For each column.
  float scale = 1;
  float shift = 0;
  const float* after = nullptr;  // As `before`.

  // For the part of the result that starts at this offset and column.
  RegisterEpilogue At(int64_t offset, int64_t column) const {
    const auto moved = [](const float* data, int64_t by) { return data ? data + by : nullptr; };
    return {moved(bias, column),
            moved(before, offset),
            kind,
            alpha,
            beta,
            moved(slopes, column),
            scale,
            shift,
            moved(after, offset)};
  }
};

// The rows of a left operand. Each starts at its offset, or with no offsets `stride` after the
// last.
struct Rows {
  const float* data = nullptr;
  int64_t stride = 0;
  const int64_t* offsets = nullptr;
  // With offsets: the input that the rows after these will read, if that is known.
  std::span<const float> next;

  Rows From(int64_t row) const {
    return offsets ? Rows{data, 0, offsets + row} : Rows{data + row * stride, stride};
  }
};

// As many floats again as the `count` at `data`. They need not exist, since they are only
// prefetched.
inline std::span<const float> After(const float* data, int64_t count) {
  return {data + count, static_cast<size_t>(count)};
}

// One of so many equal parts.
inline std::span<const float> Share(std::span<const float> all, int64_t part, int64_t parts) {
  return all.subspan(all.size() / parts * part, all.size() / parts);
}

// Rows times one panel. A row is a run of `depth` elements at each of its taps.
struct Product {
  Rows a;
  int64_t rows;
  std::span<const int64_t> taps;
  int64_t depth;
  const float* panel;
  int64_t columns;
  float* y;
  int64_t y_stride;
  bool accumulate = false;      // The sums start from zero, not the bias, and are added to y.
  std::span<const float> next;  // Fetched meanwhile, as far as there is time.

  RegisterEpilogue tail;
};
inline constexpr int64_t kOneTap[] = {0};

struct Multiplier {
  void (*multiply)(const Product&);
  int64_t lanes;
  int64_t most_vectors;  // Across a panel.
  int64_t tile_rows;     // Of the widest panel.
};
Multiplier SimdMultiplier();

// Spreads dense rows out to `stride` apart, and fetches as many that follow them.
using CopyRowsLoop = void (*)(const float* x, int64_t width, int64_t rows, float* y,
                              int64_t stride);
CopyRowsLoop SimdCopyRows();

// Raises each pixel's size to the largest magnitude among its channels, each times its gain. A NaN
// is the largest. The pixels lie `stride` apart.
using PixelSizeLoop = void (*)(const float* x, int64_t stride, const float* gains, int64_t channels,
                               int64_t pixels, float* sizes);
PixelSizeLoop SimdPixelSizes();

// One channels-last image, with its window.
struct Image {
  WindowAxis h;
  WindowAxis w;
  int64_t channels;
};

// Winograd's transforms of the tiles [first, first + count), counted through the whole batch. The
// transformed values of a tile lie `position_stride` apart, and tiles `tile_stride` apart.
struct WinogradTiles {
  Image image;
  int64_t first;
  int64_t count;
  int64_t tile_stride;
  int64_t position_stride;
  int64_t channel_factor = 1;  // Of the distance from one vector of channels to the next.
  int64_t some_channels = 0;   // If set, the input transform takes no more than these.
};
// Where the outputs of tiles go in a channels-last result. Those outside it are dropped.
struct Places {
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
struct WinogradLoops {
  void (*input)(const WinogradTiles& tiles, const float* x, float* transformed);
  // For `columns` of the result's channels.
  void (*output)(const WinogradTiles& tiles, const float* products, int64_t columns,
                 const Places& places, const RegisterEpilogue& tail, float* y);
  // From taps of `count` weights each, a multiple of the lanes, to as many for each position.
  void (*weights)(const float* taps, int64_t count, float* transformed);
};
// The products of four 4 x 4 tiles with a vector of filters, whose taps are transformed in
// registers. Tiles are [channels / 16, 36, 4, 16], taps [channels, 9, 16] and products [36, 4, 16].
// Meanwhile it fetches one of `parts` parts of the taps that follow. Null before AVX-512.
using LateProducts = void (*)(const float* tiles, const float* taps, int64_t channels,
                              float* products, int64_t part, int64_t parts);
LateProducts SimdLateProducts();

// For tiles with a side of 2 or 4 outputs from 3 taps, or of 3 from 2. Null before AVX2.
WinogradLoops SimdWinograd(int64_t side);

// What the gradient of the weights needs beyond the input transform for a side of 4: the adjoints
// of the other two.
struct WinogradAdjoints {
  // Of the output transform. The image's input is the upstream gradient.
  void (*upstream)(const WinogradTiles& tiles, const float* dy, float* transformed);
  // From `rows` rows of `width` sums at each position to `columns` weights at each tap. A row of
  // weights lies `stride` after the last.
  struct Taps {
    float* data;
    int64_t columns;
    int64_t stride;
    int64_t tap_stride;
    bool add;  // To what is there.
  };
  void (*taps)(const float* sums, int64_t rows, int64_t width, int64_t position_stride,
               const Taps& taps);
};
// Null before AVX2.
WinogradAdjoints SimdWinogradAdjoints();

// The same along a line, for four outputs from four taps. A group is `dilation` tiles, which
// interleave. The distances are as in WinogradTiles.
inline constexpr int kLinePositions = 7;
struct LineTiles {
  int64_t groups;
  int64_t dilation;
  int64_t channels;  // From pixel to pixel.
  int64_t tile_stride;
  int64_t position_stride;
};
struct LineLoops {
  // `x` has its padding, and reaches three taps past the last group.
  void (*input)(const LineTiles& tiles, const float* x, float* transformed);
  // For `columns` of the channels, and the first `pixels` only.
  void (*output)(const LineTiles& tiles, const float* products, int64_t columns, int64_t pixels,
                 const RegisterEpilogue& tail, float* y);
  // From four taps of `count` weights each to all positions but the last, which is the last tap.
  void (*weights)(const float* taps, int64_t count, int64_t stride, float* transformed);
};
LineLoops SimdLine();

// The output rows [begin, end) of a depthwise convolution. The weights of a vector of channels lie
// together, tap by tap.
struct DepthwiseRows {
  Image image;
  const float* x;
  int64_t x_stride;   // From pixel to pixel.
  int64_t first_row;  // The one that x starts with.
  const float* weights;
  float* y;
  int64_t y_stride;
  int64_t begin;
  int64_t end;
  RegisterEpilogue tail;
};
using DepthwiseLoop = void (*)(const DepthwiseRows&);
// Null before AVX2.
DepthwiseLoop SimdDepthwise(const WindowAxis& w);

// The most input rows that may meet in one output row.
inline constexpr int kMostOverlaps = 32;

// A stretch of one output row of a transposed convolution, summed from what each input pixel gives
// through each tap. The taps [step * stride, (step + 1) * stride) of the pixel q - step all land on
// run q, the pixels [q * stride, (q + 1) * stride) of the uncropped output, in the same order.
struct Overlaps {
  WindowAxis w;
  int64_t channels;
  // Of each input row that reaches this one: the row of taps that does so, at `first_pixel`.
  std::span<const float* const> rows;
  int64_t first_pixel;
  int64_t pixel_stride;
  int64_t begin;  // Runs.
  int64_t end;
  float* y;               // The output row.
  RegisterEpilogue tail;  // Its columns go through a run.
};
using OverlapLoop = void (*)(const Overlaps&);
OverlapLoop SimdOverlaps();

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_MICROKERNELS_H_
