// The kernel of PackedMatmul. Weights of 4 or 8 bits take one of three ways:
//
//   parallel for each block of rows and range of panels:     (Tiling)
//     for each panel:
//       if x is rounded:          multiply bytes, and scale each block's sum
//       else if the rows are few: multiply each, and widen the weights in registers
//       else:                     widen a part of the panel in cache, and call the f32 microkernel
//     apply the remaining post-ops
//
// Weights of 16 bits go through Gemm, as f32 weights that are exact in 16 bits do.

#include <algorithm>

#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/kernels/tuned/gemm/gemm.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/quantized/narrow_weights.h"
#include "oarlock/kernels/tuned/quantized/tiling.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// From this many rows on, widening a panel once beats widening it in registers for each row.
constexpr int64_t kRowsToWiden = 3;
constexpr int64_t kWidenedDepth = 1024;

class NarrowProduct {
 public:
  NarrowProduct(const PackedMatmul& op, const PrepareContext& p, Prepared& prepared)
      : weights_(op, p, prepared),
        loops_(SimdNarrow(op.bits)),
        depth_(p.input(kData).dims.back()),
        columns_(p.output(0).dims.back()),
        rows_(NumElements(p.output(0).dims) / columns_),
        blocks_(CeilDiv(rows_, std::clamp<int64_t>(CacheBytes() / 8 / weights_.depth(), 48, 256))),
        rounds_(op.rounds_input),
        widens_(!rounds_ && rows_ >= kRowsToWiden),
        runner_({.post_ops = BindPostOps(op.post_ops, op.base_inputs())},
                Layout::RowMajor(p.output(0).dims), p.output(0).rank() - 1,
                /*overwrite=*/!widens_ || weights_.depth() <= kWidenedDepth, p, prepared),
        tiling_({blocks_, columns_, weights_.panel_columns(),
                 static_cast<double>(rows_ * columns_) * depth_, columns_ > 4 * rows_},
                p.threads()),
        padded_bytes_(
            weights_.depth() == depth_ ? 0 : AlignUp(rows_ * weights_.depth() * sizeof(float))) {
    // The scratch memory holds x with its padding, and then x in 8 bits or each worker's widened
    // panel.
    const int64_t values = rows_ * weights_.depth();
    prepared.Scratch(padded_bytes_ + (rounds_ ? AlignUp(values) + values / 2 : 0) +
                     (widens_ ? p.threads() * widened_floats() * sizeof(float) : 0));
  }

  void Run(ExecutionContext& c) const {
    const int64_t depth = weights_.depth();
    const float* x = Padded(c);
    std::byte* memory = c.scratch() + padded_bytes_;
    RoundedRows rounded{};
    if (rounds_) {
      rounded = {reinterpret_cast<int8_t*>(memory),
                 reinterpret_cast<float*>(memory + AlignUp(rows_ * depth)), depth,
                 std::min<int64_t>(weights_.block_size(), 32)};
      ParallelFor(rows_, GrainFor(2 * depth), [&](int64_t row, int64_t end) {
        for (; row < end; ++row)
          loops_.round_row(x + row * depth, weights_.block_size(), rounded.From(row));
      });
    }
    const NarrowPanel first = weights_.FirstPanel(c);
    const RegisterEpilogue whole = runner_.Bind(c);
    auto* y = c.output(0).mutable_raw<float>();
    tiling_.Run([&](const Tiling::Task& task) {
      const int64_t begin = task.block * rows_ / blocks_;
      const int64_t rows = (task.block + 1) * rows_ / blocks_ - begin;
      for (int64_t column = task.column; column < task.column + task.columns;
           column += weights_.panel_columns()) {
        const NarrowPanel panel = weights_.PanelAt(first, column);
        const int64_t at = begin * columns_ + column;
        const RegisterEpilogue epilogue = whole.At(at, column);
        if (rounds_) {
          loops_.multiply_rounded(rounded.From(begin), rows, panel, epilogue, y + at, columns_);
        } else if (widens_) {
          MultiplyWidened(x + begin * depth, rows, panel, epilogue, y + at,
                          reinterpret_cast<float*>(memory) + task.worker * widened_floats());
        } else {
          for (int64_t r = 0; r < rows; ++r)
            loops_.multiply_row(x + (begin + r) * depth, panel, epilogue.At(r * columns_, 0),
                                y + at + r * columns_);
        }
      }
      runner_.ApplyRest(c, begin * columns_ + task.column, task.columns, rows, columns_);
    });
  }

 private:
  int64_t widened_floats() const {
    return std::min(weights_.depth(), kWidenedDepth) * weights_.panel_columns();
  }

  // Returns x with rows as long as the packed weights are deep.
  const float* Padded(ExecutionContext& c) const {
    const auto* x = c.input(kData).raw<float>();
    if (padded_bytes_ == 0) return x;
    for (int64_t row = 0; row < rows_; ++row) {
      float* to = c.scratch<float>() + row * weights_.depth();
      std::fill(std::copy_n(x + row * depth_, depth_, to), to + weights_.depth(), 0.F);
    }
    return c.scratch<float>();
  }

  void MultiplyWidened(const float* x, int64_t rows, const NarrowPanel& panel,
                       const RegisterEpilogue& epilogue, float* y, float* widened) const {
    const int64_t floats_of_panel =
        panel.depth * weights_.panel_columns() / 8;  // This is for 4 bits.
    for (int64_t k = 0; k < panel.depth; k += kWidenedDepth) {
      const int64_t end = std::min(panel.depth, k + kWidenedDepth);
      loops_.widen(panel, k, end, widened);
      multiply_(
          {.a = {x + k, panel.depth},
           .rows = rows,
           .taps = kOneTap,
           .depth = end - k,
           .panel = widened,
           .columns = panel.columns,
           .y = y,
           .y_stride = columns_,
           .accumulate = k > 0,
           .next = Ahead(reinterpret_cast<const float*>(panel.words), floats_of_panel),
           .epilogue = end == panel.depth ? epilogue : RegisterEpilogue{.bias = epilogue.bias}});
    }
  }

  NarrowWeights weights_;
  NarrowLoops loops_;
  decltype(GemmMicrokernel::multiply) multiply_ = SimdGemm().multiply;
  int64_t depth_;
  int64_t columns_;
  int64_t rows_;
  int64_t blocks_;
  bool rounds_;
  bool widens_;
  EpilogueRunner runner_;
  Tiling tiling_;
  int64_t padded_bytes_;
};

// Returns the packing of 16-bit weights with these strides into `panels`.
Packing PackingOfHalves(const Panels& panels, int64_t depth_stride, int64_t column_stride) {
  // Calls `body(packed index, source offset)`.
  const auto for_each = [=](const auto& body) {
    ParallelFor(panels.count(), GrainFor(16 * panels.depth()), [&](int64_t panel, int64_t end) {
      for (; panel < end; ++panel) {
        const int64_t width = panels.Width(panel);
        const int64_t columns = panels.Columns(panel);
        int64_t index = panels.Offset(panel);
        int64_t offset = panels.Begin(panel) * column_stride;
        for (int64_t k = 0; k < panels.depth(); ++k, index += width, offset += depth_stride) {
          for (int64_t c = 0; c < columns; ++c) body(index + c, offset + c * column_stride);
        }
      }
    });
  };
  return {StrCat("panels of halves ", Dims{panels.depth(), depth_stride, column_stride}),
          panels.bytes(),
          [=](const Tensor& weights, std::byte* packed) {
            const auto* from = weights.raw<uint16_t>();
            auto* to = reinterpret_cast<uint16_t*>(packed);
            std::fill(to + panels.Offset(panels.count() - 1), to + panels.size(), 0);
            for_each([=](int64_t index, int64_t offset) { to[index] = from[offset]; });
          },
          [=](const std::byte* packed, std::byte* weights) {
            for_each([=](int64_t index, int64_t offset) {
              reinterpret_cast<uint16_t*>(weights)[offset] =
                  reinterpret_cast<const uint16_t*>(packed)[index];
            });
          }};
}

bool TakesHalves() { return SimdGemm().lanes >= 8; }

Prepared PrepareHalves(const PackedMatmul& op, PrepareContext& p) {
  const TensorDesc& w = p.input(kWeights);
  const Dims& y = p.output(0).dims;
  const int64_t depth = p.input(kData).dims.back();
  if (!TakesHalves()) return Decline("it needs AVX2");
  const Panels panels = Panels(depth, y.back()).StoredAs(w.dtype);
  const int64_t rows = NumElements(y) / y.back();
  const Gemm gemm(panels, {0}, rows, depth, p.threads());
  Prepared prepared(p);
  const EpilogueRunner runner({.post_ops = BindPostOps(op.post_ops, op.base_inputs())},
                              Layout::RowMajor(y), y.size() - 1, gemm.one_pass(), p, prepared);
  const Layout layout = w.layout.blocked() ? Layout::RowMajor(w.dims) : w.layout;
  prepared.contract().packings[kWeights] = PackingOfHalves(
      panels, layout.strides()[op.transposed ? 1 : 0], layout.strides()[op.transposed ? 0 : 1]);
  return prepared.Want(kWeights, layout)
      .Scratch(rows > kFewRows ? gemm.scratch_bytes() : 0)
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        gemm.RunOnRows(
            c.input(kData).raw<float>(), c.input(kWeights).raw<float>(),
            {c.output(0).mutable_raw<float>(), rows, panels.columns(), runner.Bind(c)},
            [&](auto... part) { runner.ApplyRest(c, part...); }, c.scratch<float>());
      });
}

Prepared PreparePackedProduct(const PackedMatmul& op, PrepareContext& p) {
  const int64_t depth = p.input(kData).dims.back();
  if (depth == 0) return Decline("an operand is empty");
  if (op.bits == 16) return PrepareHalves(op, p);
  if (op.block_size % 8 != 0) return Decline("its blocks are not whole words");
  Prepared prepared(p);
  // A block's sum is scaled once, which would turn the NaN of 0 times an infinite scale into an
  // infinity.
  for (const int input : {PackedMatmul::kScales, PackedMatmul::kZeroPoints}) {
    if (p.input(input).dtype == DType::kF32) prepared.OnlyFor(input, ValueRange());
  }
  const auto product = std::make_shared<const NarrowProduct>(op, p, prepared);
  return prepared.Implementation(SimdName()).Run([product](ExecutionContext& c) {
    product->Run(c);
  });
}

}  // namespace

void RegisterPackedMatmul(Registry& registry) {
  registry.AddKernel<PackedMatmul>(kTunedBackend, "packed", {DType::kF32}, PreparePackedProduct);
  AddPackedWeightsPattern(registry, kTunedBackend, TakesHalves);
}

}  // namespace oarlock::internal::kernels::tuned
