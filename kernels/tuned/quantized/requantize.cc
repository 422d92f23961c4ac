// The kernel and the pattern of Requantize, which keeps elementwise ops between int8 products in 8
// bits. It widens a tile of x in the L1 cache, and finishes that like a product's sums.

#include <algorithm>
#include <numeric>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/steps.h"
#include "oarlock/framework/passes/terms.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/quantized/finisher.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// The int8 products have taken their post-ops by then, and roundings have not become activations
// yet.
constexpr int kRequantizePriority = 16;
constexpr int64_t kTileColumns = 64;
constexpr int64_t kTileRowCount = 32;

// The result is a function of one byte, so it is computed for all 256, and then looked up.
Prepared WithTable(const Finisher& finisher, uint8_t flip, float zero, const PrepareContext& p,
                   Prepared& prepared) {
  const Int8Loops loops = SimdInt8();
  std::array<uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  alignas(kAlignment) std::array<float, 256> values{};
  loops.centre(bytes.data(), 0, 1, 256, flip, zero, values.data(), 0);
  Finisher::Pointers inputs;
  inputs.fill(bytes.data());
  std::array<uint8_t, 256> table{};
  KernelFrame frame{.outputs = {Tensor::Borrow(table.data(), p.output(0).dtype, {256})}};
  ExecutionContext context(frame);
  finisher.Finish(context, inputs, {values.data(), 64, 4, 64, 0, 0, 64});
  return prepared.Implementation(SimdName() + ", table")
      .Run([table, look_up = loops.look_up](ExecutionContext& c) {
        ParallelFor(c.output(0).size(), GrainFor(0), [&](int64_t begin, int64_t end) {
          look_up(table.data(), c.input(0).raw<uint8_t>() + begin, end - begin,
                  c.output(0).mutable_raw<uint8_t>() + begin);
        });
      });
}

Prepared PrepareRequantize(const Requantize& op, PrepareContext& p) {
  if (p.num_inputs() > Finisher::kMaxInputs) return Decline("it has too many post-ops");
  const Dims& dims = p.output(0).dims;
  const Layout layout = PlainLike(p.input(0));
  // Rows matter only to an operand with one value for each index of the innermost axis.
  int channel_axis = -1;
  for (const TensorDesc& operand : p.inputs()) {
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (layout.strides()[axis] == 1 && dims[axis] > 1 &&
          operand.dims[axis] == NumElements(operand.dims) && operand.dims[axis] > 1) {
        channel_axis = axis;
      }
    }
  }
  Prepared prepared(p);
  const Finisher finisher(
      {op.epilogue, std::nullopt, BindPostOps(op.epilogue.post_ops, 1), layout, channel_axis}, p,
      prepared);
  const int64_t length = channel_axis < 0 ? kTileColumns : dims[channel_axis];
  const uint8_t flip = FlipToUnsigned(p.input(0).dtype);
  const auto zero = static_cast<float>(op.epilogue.input.zero_point + flip);
  prepared.Want(0, layout);
  if (op.reads_only_x && finisher.reads_only_pointers())
    return WithTable(finisher, flip, zero, p, prepared);
  return prepared.Implementation(SimdName())
      .Run([=, centre = SimdInt8().centre](ExecutionContext& c) {
        const Finisher::Pointers inputs = Finisher::PointersOf(c);
        const auto finish = [&](int64_t row, int64_t rows, int64_t columns) {
          alignas(kAlignment) std::array<float, kTileRowCount * kTileColumns> tile;
          for (int64_t column = 0; column < columns; column += kTileColumns) {
            const int64_t count = std::min(kTileColumns, columns - column);
            const int64_t offset = row * length + column;
            centre(static_cast<const uint8_t*>(inputs[0]) + offset, length, rows, count, flip, zero,
                   tile.data(), kTileColumns);
            finisher.Finish(c, inputs,
                            {tile.data(), kTileColumns, rows, count, column, offset, length});
          }
        };
        const int64_t size = c.output(0).size();
        ParallelFor(size / length, GrainFor(length), [&](int64_t row, int64_t end) {
          for (; row < end; row += kTileRowCount)
            finish(row, std::min(kTileRowCount, end - row), length);
        });
        finish(size / length, 1, size % length);
      });
}

void AddRequantizePattern(Registry& registry) {
  const Term head = DequantizedTensor().As("head");
  const std::vector<Term> operands = {head, MaybeQuantizedOperand()};
  const Term first =
      Term::Either({Term::Of(NamesIn<ActivationOps>(), {head}).As("step"),
                    BinaryStep(Term::Of<Add, Sub, Mul, Div, Min, Max>(operands).AnyOrder()),
                    BinaryStep(Term::Of<Prelu>({head, Term::Any()}))});
  const Term alone = Term::Of<Quantize>({head}).Where(IsPerTensor).As("step");
  const auto rewrite = [](const Match& m, Rewriter& r) {
    Requantize op{{.input = QuantizationOf(m, m["head"])}};
    std::vector<Value> inputs = {m.inputs(m["head"])[0]};
    AppendSteps(m, m["head"], op.epilogue, inputs);
    op.reads_only_x = std::ranges::count(inputs, inputs[0]) == std::ssize(inputs);
    return r.Add(op, inputs);
  };
  registry.AddPattern(
      {.name = "elementwise_int8",
       .backend = std::string(kTunedBackend),
       .priority = kRequantizePriority,
       .term = Term::Either(
           {first.Then(RoundedSteps(MaybeQuantizedOperand())).Then(QuantizeStep()), alone}),
       .rewrite = rewrite});
}

}  // namespace

void RegisterRequantize(Registry& registry) {
  registry.AddKernel<Requantize>(kTunedBackend, "post_ops", {DType::kU8, DType::kI8},
                                 PrepareRequantize);
  AddRequantizePattern(registry);
}

}  // namespace oarlock::internal::kernels::tuned
