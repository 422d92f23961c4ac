// The kernel of the Integer ops. It is exact for all 8-bit weights, with or without VNNI.
//
//   parallel for each phase, group, block of rows and range of columns:     (Tiling)
//     copy the block's windows into rows, unless this worker has them       (Int8Windows)
//     for each panel of the range:
//       sums[block, panel] = rows x panel                                   (simd_int8.cc)
//     subtract what the zero points added, and apply the epilogue           (Finisher)

#include "oarlock/kernels/tuned/quantized/integer.h"

#include <algorithm>

#include "oarlock/framework/passes/fusion.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/quantized/finisher.h"
#include "oarlock/kernels/tuned/quantized/int8_weights.h"
#include "oarlock/kernels/tuned/quantized/tiling.h"

namespace oarlock::internal::kernels::tuned {

namespace {

constexpr int64_t kMaxBlockRows = 64;
// A longer sum of products of up to 255 * 255 could overflow 32 bits.
constexpr int64_t kMaxIntegerDepth = 33025;
constexpr int64_t kMaxPhases = 4096;

class IntegerProduct {
 public:
  IntegerProduct(std::shared_ptr<const Int8Weights> weights, Finisher finisher,
                 const PrepareContext& p)
      : weights_(std::move(weights)),
        finisher_(std::move(finisher)),
        needs_row_sums_(!AreAllSymmetric(p.constant(IntegerOperands::kWeightZeros))),
        tiling_(CutIntoBlocks(p), p.threads()) {}

  int64_t worker_bytes() const { return kSumBytes + rows_bytes_; }

  void Run(ExecutionContext& c) const {
    const Tensor& x = c.input(kData);
    const Int8Windows::Source source{x.raw<uint8_t>(), x.size(), FlipToUnsigned(x.dtype()),
                                     UnsignedZeroOf(c.input(IntegerOperands::kDataZero))};
    const Finisher::Pointers inputs = Finisher::PointersOf(c);
    tiling_.Run([&](const Tiling::Task& task) { RunTask(c, source, inputs, task); });
  }

 private:
  // A worker's scratch memory holds this, and then its rows.
  struct Sums {
    std::array<int32_t, kMaxBlockRows * Tiling::kMaxColumns> tile;
    std::array<int64_t, kMaxBlockRows> y_offsets;
    std::array<int32_t, kMaxBlockRows> of_rows;
    std::array<int32_t, Tiling::kMaxColumns> weight_zeros;
  };
  static constexpr int64_t kSumBytes = AlignUp(sizeof(Sums));

  Tiling::Shape CutIntoBlocks(const PrepareContext& p) {
    const Int8Windows& windows = weights_->windows();
    const int64_t tile = windows.loops.tile_rows;
    const int64_t planes = weights_->method() == Int8Method::kWide ? 2 : 1;
    double multiply_adds = 0;
    for (const Int8Windows::Phase& phase : windows.phases) {
      const int64_t row_bytes = std::max<int64_t>(4 * phase.quads(), 1);
      const int64_t most = std::clamp<int64_t>(CacheBytes() / 2 / planes / row_bytes / tile, 1,
                                               kMaxBlockRows / tile);
      const int64_t tiles = CeilDiv(phase.rows, tile);
      const int64_t blocks = CeilDiv(tiles, most);
      blocks_before_.push_back(blocks_before_.back() + blocks * windows.groups);
      rows_bytes_ =
          std::max(rows_bytes_,
                   planes * AlignUp(std::min(phase.rows, most * tile) * row_bytes) + kAlignment);
      multiply_adds +=
          static_cast<double>(phase.rows * windows.groups * windows.columns) * row_bytes;
    }
    const bool weights_dominate = weights_->panel_bytes() > NumElements(p.input(kData).dims) &&
                                  windows.groups == 1 && windows.phases.size() == 1;
    return {blocks_before_.back(), windows.columns, 2 * windows.loops.lanes, multiply_adds,
            weights_dominate};
  }

  void RunTask(ExecutionContext& c, const Int8Windows::Source& source,
               const Finisher::Pointers& inputs, const Tiling::Task& task) const {
    const Int8Windows& windows = weights_->windows();
    const Int8Loops& loops = windows.loops;
    const int64_t number =
        std::ranges::upper_bound(blocks_before_, task.block) - blocks_before_.begin() - 1;
    const Int8Windows::Phase& phase = windows.phases[number];
    const int64_t blocks = (blocks_before_[number + 1] - blocks_before_[number]) / windows.groups;
    const int64_t group = (task.block - blocks_before_[number]) / blocks;
    const int64_t block = (task.block - blocks_before_[number]) % blocks;
    const int64_t tiles = CeilDiv(phase.rows, loops.tile_rows);
    const int64_t begin = block * tiles / blocks * loops.tile_rows;
    const int64_t count =
        std::min(phase.rows, (block + 1) * tiles / blocks * loops.tile_rows) - begin;

    std::byte* memory = c.scratch() + task.worker * worker_bytes();
    Sums& sums = *reinterpret_cast<Sums*>(memory);
    auto* rows = reinterpret_cast<uint8_t*>(memory + kSumBytes);
    if (task.is_new_block) {
      windows.Copy(source, phase, group, begin, begin + count, rows, sums.y_offsets.data());
      for (int64_t r = 0; needs_row_sums_ && r < count; ++r) {
        sums.of_rows[r] = static_cast<int32_t>(
            loops.sum_bytes(rows + r * 4 * phase.quads(), phase.depth) - phase.depth * source.zero);
      }
      if (weights_->method() == Int8Method::kWide)
        loops.split_bytes(rows, count * 4 * phase.quads());
    }
    const auto* packed = static_cast<const std::byte*>(inputs[kWeights]);
    const int32_t* column_sums = weights_->ColumnSums(packed, number, group) + task.column;
    for (int64_t column = 0; column < task.columns; column += 2 * loops.lanes) {
      __builtin_prefetch(column_sums + column);
      Int8Args args = weights_->PanelAt(packed, number, group, task.column + column);
      args.a = rows;
      args.rows = count;
      args.sums = &sums.tile[column];
      args.sums_stride = Tiling::kMaxColumns;
      args.prefetch = block == 0 || weights_->panel_bytes() > CacheBytes() / 2;
      loops.multiply(args);
    }
    const int64_t channel = group * windows.channel_group_stride + task.column;
    if (needs_row_sums_) {
      const Tensor& zeros = c.input(IntegerOperands::kWeightZeros);
      sums.weight_zeros.fill(SignedZeroOf(zeros, 0));
      for (int64_t i = 0; zeros.size() > 1 && i < task.columns; ++i)
        sums.weight_zeros[i] = SignedZeroOf(zeros, channel + i);
    }
    finisher_.Finish(c, inputs,
                     {.sums = sums.tile.data(),
                      .stride = Tiling::kMaxColumns,
                      .rows = count,
                      .columns = task.columns,
                      .channel = channel,
                      .offset = task.column,
                      .row_offsets = sums.y_offsets.data(),
                      .data_zero = source.zero,
                      .column_sums = column_sums,
                      .weight_zeros = sums.weight_zeros.data(),
                      .row_sums = needs_row_sums_ ? sums.of_rows.data() : nullptr});
  }

  std::shared_ptr<const Int8Weights> weights_;
  Finisher finisher_;
  bool needs_row_sums_;
  // These count the blocks of the phases before each, and then those of all.
  std::vector<int64_t> blocks_before_ = {0};
  int64_t rows_bytes_ = 0;
  Tiling tiling_;
};

template <class Base>
std::string_view IntegerRefusal(const Base& op, const Dims& x, const Dims& weights, int inputs) {
  if (x.Contains(0) || weights.Contains(0)) return "an operand is empty";
  if (inputs > Finisher::kMaxInputs) return "it has too many post-ops";
  if constexpr (std::is_same_v<Base, ConvTranspose>) {
    double phases = 1;
    for (const int64_t stride : op.strides) phases *= static_cast<double>(stride);
    if (phases > kMaxPhases) return "its strides are huge";
  }
  return "";
}

template <class Base>
Prepared PrepareIntegerProduct(const Integer<Base>& op, PrepareContext& p) {
  constexpr bool kIsMatmul = std::is_same_v<Base, Matmul>;
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  TensorDesc w = p.input(kWeights);
  if (const std::string_view why = IntegerRefusal(op.base, x, w.dims, p.num_inputs()); !why.empty())
    return Decline(why);
  const bool is_batch = kIsMatmul && NumElements(w.dims) > x.back() * y.back();
  if (w.layout.blocked() || is_batch) w.layout = Layout::RowMajor(w.dims);

  Prepared prepared(p);
  prepared.Want(kData, kIsMatmul ? Layout::RowMajor(x) : Layout::ChannelsLast(x))
      .Want(kWeights, w.layout);
  const auto weights = std::make_shared<Int8Weights>(Int8Windows(op.base, x, w), p, prepared);
  weights->WantPacked(prepared);
  const IntegerOperands operands(op.epilogue, p.num_inputs());
  Finisher finisher(
      {op.epilogue, operands.bias, operands.post_ops,
       kIsMatmul ? Layout::RowMajor(y) : Layout::ChannelsLast(y), kIsMatmul ? y.size() - 1 : 1},
      p, prepared);
  const auto product = std::make_shared<const IntegerProduct>(weights, std::move(finisher), p);
  return prepared.Scratch(product->worker_bytes() * p.threads())
      .Implementation(StrCat(SimdName(), ", ", weights->Description()))
      .Run([product](ExecutionContext& c) { product->Run(c); });
}

// Says why a match is better left in f32.
template <class Base>
std::string_view PatternRefusal(const Integer<Base>& op, const Inputs& in) {
  const Dims& x = in[kData].dims;
  const Dims& w = in[kWeights].dims;
  if (const std::string_view why = IntegerRefusal(op.base, x, w, in.size()); !why.empty())
    return why;
  int64_t channels = w.back();
  if constexpr (std::is_same_v<Base, Matmul>) {
    if (!AllOnes(w.Slice(0, w.size() - 2))) return "the weights are a batch";
  } else {
    channels = std::is_same_v<Base, Conv> ? w[0] : w[1] * op.base.groups;
    bool is_depthwise = false;
    if constexpr (std::is_same_v<Base, Conv>)
      is_depthwise = Int8DepthwiseRefusal(op.base, x, w).empty();
    if (op.base.groups > 1 && channels < 4 * op.base.groups && !is_depthwise)
      return "its groups fill too little of a vector";
    if (channels < 4) return "so few filters are faster in f32, where the taps fill the vectors";
  }
  return NumElements(w) / channels > kMaxIntegerDepth ? "the sums could overflow 32 bits" : "";
}

}  // namespace

bool AreAllSymmetric(const Tensor* zeros) {
  if (zeros == nullptr) return false;
  const Tensor plain = zeros->ToRowMajor();
  const auto* bytes = plain.raw<uint8_t>();
  return std::count(bytes, bytes + plain.size(), FlipToSigned(plain.dtype())) == plain.size();
}

void RegisterInteger(Registry& registry) {
  FusibleOps::ForEach([&]<class Base>() {
    registry.AddKernel<Integer<Base>>(kTunedBackend, "int8", {DType::kU8, DType::kI8},
                                      PrepareIntegerProduct<Base>);
  });
  AddIntegerPatterns(registry, kTunedBackend, [](const Op& op, const Inputs& in, const Options&) {
    std::string why;
    FusibleOps::ForEach([&]<class Base>() {
      if (const auto* integer = op.TryAs<Integer<Base>>()) why = PatternRefusal(*integer, in);
    });
    return why;
  });
}

}  // namespace oarlock::internal::kernels::tuned
