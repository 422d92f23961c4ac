// The kernel and the pattern of QuantizedMean, which pools 8-bit data without widening it in
// memory.

#include <algorithm>
#include <array>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/steps.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/quantized/loops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

constexpr int kMeanPriority = 16;

Prepared PrepareQuantizedMean(const QuantizedMean& op, PrepareContext& p) {
  constexpr int64_t kSlab = 64;
  constexpr int64_t kPixelsIn16Bits = 256;
  const Dims& dims = p.input(0).dims;
  const int64_t channels = dims[1];
  const int64_t pixels = NumElements(dims.Slice(2, dims.size()));
  const int64_t slabs = CeilDiv(channels, kSlab);
  const uint8_t flip = FlipToUnsigned(p.input(0).dtype);
  return Prepared(p)
      .Want(0, Layout::ChannelsLast(dims))
      .Run([=, batch = dims[0]](ExecutionContext& c) {
        ParallelFor(batch * slabs, GrainFor(pixels * 8), [&](int64_t task, int64_t end) {
          for (; task < end; ++task) {
            const int64_t first = task % slabs * kSlab;
            const int64_t count = std::min(kSlab, channels - first);
            const uint8_t* x = c.input(0).raw<uint8_t>() + task / slabs * pixels * channels + first;
            std::array<int64_t, kSlab> totals{};
            for (int64_t begin = 0; begin < pixels; begin += kPixelsIn16Bits) {
              std::array<uint16_t, kSlab> sums{};
              for (int64_t pixel = begin; pixel < std::min(pixels, begin + kPixelsIn16Bits);
                   ++pixel) {
#pragma omp simd
                for (int64_t i = 0; i < count; ++i) sums[i] += x[pixel * channels + i] ^ flip;
              }
              std::ranges::transform(totals, sums, totals.begin(), std::plus());
            }
            float* y = c.output(0).mutable_raw<float>() + task / slabs * channels + first;
            for (int64_t i = 0; i < count; ++i) {
              y[i] = static_cast<float>(
                  static_cast<double>(totals[i] - pixels * (op.zero_point + flip)) * op.scale /
                  static_cast<double>(pixels));
            }
          }
        });
      });
}

}  // namespace

void RegisterQuantizedMean(Registry& registry) {
  registry.AddKernel<QuantizedMean>(kTunedBackend, "mean", {DType::kU8, DType::kI8},
                                    PrepareQuantizedMean);
  const auto has_pixels = [](const Match& m, Value v) { return m.type(v).rank() > 2; };
  registry.AddPattern(
      {.name = "mean_int8",
       .backend = std::string(kTunedBackend),
       .priority = kMeanPriority,
       .term = Term::Of<GlobalAvgPool>({DequantizedTensor().As("x")}).Where(has_pixels),
       .rewrite = [](const Match& m, Rewriter& r) {
         const auto [scale, zero_point] = QuantizationOf(m, m["x"]);
         return r.Add(QuantizedMean{scale, zero_point}, {m.inputs(m["x"])[0]});
       }});
}

}  // namespace oarlock::internal::kernels::tuned
