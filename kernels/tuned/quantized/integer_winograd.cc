// Winograd's F(4x4, 3x3) for Integer<Conv>, which needs a quarter of the products and is exact.
//
// Signed bytes grow at most 100 times in the input transform. Weights grow 49 times in theirs, if
// its fractions are left for the output transform. So both fit 16 bits. The products and the output
// transform wrap round in 32 bits, and give 576 times each sum. 576 is 9 * 64, and 9 has an inverse
// modulo 2^32, so a sum that fits 26 bits is found exactly. The kernel declines weights that could
// give a larger one.
//
//   parallel for each block of tiles and range of panels:     (Tiling)
//     transform the block's tiles, unless this worker has them
//     for each panel:
//       for each of the six rows of positions:
//         transform the panel's weights
//         for each position of the row: products = tiles x weights
//       transform the products back, and apply the epilogue   (Finisher)
//
// The weights stay in 8 bits, and are followed by their column sums. These are the formats:
//
//   weights              [panels, pairs of channels, 2 strips, 9 taps, columns of a strip, 2
//   channels] transformed weights  [6 positions, pairs of channels + 1, columns of a panel, 2
//   channels] transformed tiles    [36 positions, tiles, channels] products             [36
//   positions, tiles, columns of a panel]

#include <algorithm>
#include <cstdlib>

#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/quantized/finisher.h"
#include "oarlock/kernels/tuned/quantized/integer.h"
#include "oarlock/kernels/tuned/quantized/tiling.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// The magnitudes of a filter's weights may add up to this, since a byte is at most 128 in
// magnitude.
constexpr int64_t kMostFilterWeight = (1 << 25) / 128 - 1;

// The weights of one convolution, in the format shown above.
struct WinogradPanels {
  int64_t channels;
  int64_t filters;
  int64_t lanes;
  uint8_t flip;  // This makes the weights signed.

  int64_t width() const { return 2 * lanes; }
  int64_t pairs() const { return CeilDiv(channels, 2); }
  int64_t padded_filters() const { return CeilDiv(filters, width()) * width(); }
  int64_t Offset(int64_t filter) const { return filter * pairs() * 18; }
  int64_t sums_at() const { return Offset(padded_filters()); }

  // Calls `body(filter, packed index, source index)` for each weight.
  template <class Body>
  void ForEach(const Body& body) const {
    ParallelFor(filters, GrainFor(9 * channels), [&](int64_t filter, int64_t end) {
      for (const int64_t tap_stride = width(); filter < end; ++filter) {
        const int64_t column = filter % width();
        const int64_t first =
            Offset(filter - column) + column / lanes * 9 * tap_stride + column % lanes * 2;
        for (int64_t c = 0, source = filter * channels * 9; c < channels; ++c) {
          for (int64_t tap = 0; tap < 9; ++tap)
            body(filter, first + (c / 2 * 18 + tap) * tap_stride + c % 2, source++);
        }
      }
    });
  }

  Packing AsPacking() const {
    const int64_t bytes = sums_at() + padded_filters() * static_cast<int64_t>(sizeof(int32_t));
    return {"int8 Winograd panels", bytes,
            [*this, bytes](const Tensor& weights, std::byte* packed) {
              std::fill_n(packed, bytes, std::byte{0});
              auto* sums = reinterpret_cast<int32_t*>(packed + sums_at());
              ForEach([=, from = weights.raw(), flip = flip](int64_t filter, int64_t index,
                                                             int64_t source) {
                packed[index] = from[source] ^ std::byte{flip};
                sums[filter] += SignedAt(from, source, flip);
              });
            },
            [*this](const std::byte* packed, std::byte* weights) {
              ForEach([&](int64_t, int64_t index, int64_t source) {
                weights[source] = packed[index] ^ std::byte{flip};
              });
            }};
  }
};

// Returns the largest sum of the magnitudes of a filter's weights.
Tensor HeaviestFilter(const Tensor& constant, uint8_t flip) {
  const Tensor weights = constant.ToRowMajor();
  const std::byte* bytes = weights.raw();
  const int64_t length = weights.size() / weights.dims()[0];
  int64_t heaviest = 0;
  for (int64_t first = 0; first < weights.size(); first += length) {
    int64_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = first; i < first + length; ++i) sum += std::abs(SignedAt(bytes, i, flip));
    heaviest = std::max(heaviest, sum);
  }
  return Tensor::FromVector<int64_t>({}, {heaviest});
}

// How the tiles of a convolution are cut into blocks.
struct WinogradBlocks {
  WinogradBlocks(const Image& image, int64_t batch, const WinogradPanels& panels, int threads)
      : across(CeilDiv(image.w.output, 4)),
        down(CeilDiv(image.h.output, 4)),
        tiles(batch * down * across),
        channels(CeilDiv(image.channels, panels.width()) * panels.width()) {
    // A block's tiles should fill a third of the L2 cache, but be enough to repay transforming the
    // weights.
    count = CeilDiv(tiles, std::clamp<int64_t>(CacheBytes() / 3 / (72 * channels), 18, 30));
    if (count > 1) count = CeilDiv(count, threads) * threads;
    count = std::min(count, tiles);
    most = CeilDiv(tiles, count);
  }

  int64_t across;
  int64_t down;
  int64_t tiles;
  int64_t channels;  // This includes the padding to whole vectors.
  int64_t count;
  int64_t most;  // A block has at most so many tiles.
};

class Int8Winograd {
 public:
  Int8Winograd(const Image& image, const WinogradPanels& panels, const WinogradBlocks& blocks,
               Finisher finisher, int threads)
      : image_(image),
        panels_(panels),
        blocks_(blocks),
        finisher_(std::move(finisher)),
        tiling_({blocks.count, panels.filters, panels.width(),
                 36.0 * static_cast<double>(blocks.tiles * image.channels * panels.filters),
                 blocks.count < threads},
                threads),
        tile_positions_(2 * Staggered(blocks.most * blocks.channels / 2)),
        product_positions_(Staggered(blocks.most * panels.width())),
        weights_at_(36 * tile_positions_ * sizeof(int16_t)),
        products_at_(weights_at_ + 6 * weight_positions() * sizeof(int16_t)),
        edges_at_(products_at_ + 36 * product_positions_ * sizeof(int32_t)) {}

  int64_t worker_bytes() const { return AlignUp(edges_at_ + 3 * blocks_.channels); }

  void Run(ExecutionContext& c) const {
    const Finisher::Pointers inputs = Finisher::PointersOf(c);
    tiling_.Run([&](const Tiling::Task& task) {
      std::byte* memory = c.scratch() + task.worker * worker_bytes();
      const int64_t first = task.block * blocks_.tiles / blocks_.count;
      const int64_t count = (task.block + 1) * blocks_.tiles / blocks_.count - first;
      if (task.is_new_block) TransformTiles(c, first, count, memory);
      for (int64_t column = task.column; column < task.column + task.columns;
           column += panels_.width()) {
        Multiply(static_cast<const int8_t*>(inputs[kWeights]) + panels_.Offset(column), count,
                 memory);
        Finish(c, inputs, first, count, column,
               reinterpret_cast<const int32_t*>(memory + products_at_));
      }
    });
  }

 private:
  int64_t weight_positions() const { return (panels_.pairs() + 1) * 2 * panels_.width(); }

  // Returns the image of a tile, and its first output row and column.
  std::array<int64_t, 3> CornerOf(int64_t tile) const {
    const int64_t line = tile / blocks_.across;
    return {line / blocks_.down, line % blocks_.down * 4, tile % blocks_.across * 4};
  }

  void TransformTiles(const ExecutionContext& c, int64_t first, int64_t count,
                      std::byte* memory) const {
    const auto& [h, w, channels] = image_;
    const Tensor& x = c.input(kData);
    const auto* data = x.raw<uint8_t>();
    // Pixels are read in whole vectors, so the last ones are read from a copy. What lies beyond a
    // pixel meets weights of 0.
    auto* padding = reinterpret_cast<uint8_t*>(memory + edges_at_);
    uint8_t* tail = padding + blocks_.channels;
    const int64_t tail_begin = std::max<int64_t>(0, x.size() - blocks_.channels);
    std::fill_n(padding, 3 * blocks_.channels, *c.input(IntegerOperands::kDataZero).raw<uint8_t>());
    std::copy(data + tail_begin, data + x.size(), tail);
    for (int64_t i = 0; i < count; ++i) {
      const auto [image, top, left] = CornerOf(first + i);
      std::array<const uint8_t*, 36> pixels;
      for (int64_t r = 0, row = top - h.pad_begin; r < 6; ++r, ++row) {
        for (int64_t k = 0, column = left - w.pad_begin; k < 6; ++k, ++column) {
          const int64_t at = ((image * h.input + row) * w.input + column) * channels;
          const bool is_inside = row >= 0 && row < h.input && column >= 0 && column < w.input;
          pixels[6 * r + k] = !is_inside        ? padding
                              : at < tail_begin ? data + at
                                                : tail + (at - tail_begin);
        }
      }
      loops_.input(pixels.data(), blocks_.channels, FlipToUnsigned(x.dtype()),
                   reinterpret_cast<int16_t*>(memory) + i * blocks_.channels, tile_positions_);
    }
  }

  void Multiply(const int8_t* panel, int64_t count, std::byte* memory) const {
    auto* weights = reinterpret_cast<int16_t*>(memory + weights_at_);
    for (int position = 0; position < 36; ++position) {
      if (position % 6 == 0) loops_.weights(panel, panels_.pairs(), position / 6, weights);
      loops_.multiply(
          reinterpret_cast<const int16_t*>(memory) + position * tile_positions_, count,
          blocks_.channels, weights + position % 6 * weight_positions(), panels_.pairs(),
          reinterpret_cast<int32_t*>(memory + products_at_) + position * product_positions_);
    }
  }

  void Finish(ExecutionContext& c, const Finisher::Pointers& inputs, int64_t first, int64_t count,
              int64_t column, const int32_t* products) const {
    constexpr int64_t kMostPixels = 96;
    constexpr int64_t kWidestPanel = 32;
    alignas(kAlignment) std::array<int32_t, kMostPixels * kWidestPanel> sums;
    std::array<int64_t, kMostPixels> offsets;
    const auto& [h, w, unused] = image_;
    const int64_t width = panels_.width();
    const auto* packed = static_cast<const std::byte*>(inputs[kWeights]);
    SumTile tile{
        .sums = sums.data(),
        .stride = width,
        .rows = 0,
        .columns = std::min(width, panels_.filters - column),
        .channel = column,
        .offset = column,
        .row_offsets = offsets.data(),
        .data_zero = UnsignedZeroOf(c.input(IntegerOperands::kDataZero)) - 128,
        .column_sums = reinterpret_cast<const int32_t*>(packed + panels_.sums_at()) + column};
    for (int64_t i = 0; i < count; ++i) {
      const auto [image, top, left] = CornerOf(first + i);
      int32_t* from = &sums[tile.rows * width];
      loops_.output(products + i * width, product_positions_, from);
      // The pixels outside the result are dropped.
      for (int64_t r = 0; r < std::min<int64_t>(4, h.output - top); ++r) {
        const int64_t columns = std::min<int64_t>(4, w.output - left);
        if (columns < 4 && r > 0)
          std::copy_n(from + 4 * r * width, columns * width, &sums[tile.rows * width]);
        for (int64_t k = 0; k < columns; ++k)
          offsets[tile.rows++] =
              ((image * h.output + top + r) * w.output + left + k) * panels_.filters;
      }
      if (tile.rows + 16 <= kMostPixels && i + 1 < count) continue;
      finisher_.Finish(c, inputs, tile);
      tile.rows = 0;
    }
  }

  Image image_;
  WinogradPanels panels_;
  WinogradBlocks blocks_;
  Finisher finisher_;
  Tiling tiling_;
  Int8WinogradLoops loops_ = SimdInt8Winograd();
  // These are the distances between positions, in elements.
  int64_t tile_positions_;
  int64_t product_positions_;
  // A worker's scratch memory holds the tiles, and these three after them.
  int64_t weights_at_;
  int64_t products_at_;
  int64_t edges_at_;
};

// The costs are in cycles with AVX2, for each tile, filter and channel that they are multiplied by.
bool IsWinogradFaster(const WinogradPanels& panels, const WinogradBlocks& blocks, int64_t pixels) {
  const auto filters = static_cast<double>(panels.padded_filters());
  const double weights = filters * static_cast<double>(panels.channels);
  const double each_tile =
      1.7 * weights + 6.0 * static_cast<double>(blocks.channels) + 10 * filters;
  const double direct = 9.0 / 25 * static_cast<double>(pixels * panels.channels * panels.filters);
  return each_tile * static_cast<double>(blocks.tiles) +
             3.5 * weights * static_cast<double>(blocks.count) <
         direct;
}

Prepared PrepareInt8Winograd(const Integer<Conv>& op, PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op.base, x, p.input(kWeights).dims);
  if (!SuitsWinograd(window) || op.base.groups != 1 || x.Contains(0))
    return Decline("it is not 3 x 3 with a stride of 1 and no groups");
  if (SimdInt8().has_vnni) return Decline("with VNNI, the plain product is as fast");
  if (p.num_inputs() > Finisher::kMaxInputs) return Decline("it has too many post-ops");
  const Tensor* zeros = p.constant(IntegerOperands::kWeightZeros);
  if (zeros != nullptr && !AreAllSymmetric(zeros)) return Decline("the weights have zero points");
  const Axes axes = To3d(window);
  const Image image{axes[1], axes[2], x[1]};
  const WinogradPanels panels{x[1], y[1], SimdInt8().lanes, FlipToSigned(p.input(kWeights).dtype)};
  const WinogradBlocks blocks(image, x[0], panels, p.threads());
  if (!IsWinogradFaster(panels, blocks, NumElements(y) / y[1]))
    return Decline("the plain product costs less");

  Prepared prepared(p);
  if (zeros == nullptr)
    prepared.OnlyIf([](ExecutionContext& c) {
      return AreAllSymmetric(&c.input(IntegerOperands::kWeightZeros));
    });
  int64_t heaviest = panels.channels * 9 * 128;
  if (const Tensor* weights = p.constant(kWeights);
      weights != nullptr && heaviest > kMostFilterWeight) {
    const auto scan = [&] { return HeaviestFilter(*weights, panels.flip); };
    heaviest =
        *prepared.contract()
             .held.emplace_back(Derive(p.problem().derived, "heaviest filter", *weights, scan))
             ->raw<int64_t>();
  }
  if (heaviest > kMostFilterWeight) return Decline("a sum might not fit 26 bits");
  const IntegerOperands operands(op.epilogue, p.num_inputs());
  Finisher finisher({op.epilogue, operands.bias, operands.post_ops, Layout::ChannelsLast(y), 1}, p,
                    prepared);
  const auto kernel =
      std::make_shared<const Int8Winograd>(image, panels, blocks, std::move(finisher), p.threads());
  prepared.contract().packings[kWeights] = panels.AsPacking();
  return prepared.Want(kData, Layout::ChannelsLast(x))
      .Scratch(kernel->worker_bytes() * p.threads())
      .Implementation(SimdName())
      .Run([kernel](ExecutionContext& c) { kernel->Run(c); });
}

}  // namespace

void RegisterIntegerWinograd(Registry& registry) {
  registry.AddKernel<Integer<Conv>>(kTunedBackend, "int8_winograd", {DType::kU8, DType::kI8},
                                    PrepareInt8Winograd);
}

}  // namespace oarlock::internal::kernels::tuned
