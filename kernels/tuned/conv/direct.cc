// The direct kernel computes a convolution or a matmul as one matrix product, without an im2col
// copy of the input. For a convolution, each output pixel is a row of the product and each filter
// is a column. The microkernel reads a row through a pixel offset plus a list of tap offsets
// (windows.h). Gemm (gemm/gemm.h) runs the loops:
//
//   parallel for each block of output pixels:
//     if the input needs padding, a prologue or another layout:
//       copy the input rows that the block reads to a band in cache
//     for each panel of filters:
//       for each register tile of pixels:
//         for each tap, and each channel:
//           y[pixel, filter] += x[offset[pixel] + offset[tap] + channel] * w[tap, channel, filter]
//
// The weights are packed into panels whose depth runs over the taps, and within a tap over the
// channels. A matmul has a single tap.
//
//                      panel 0     panel 1
//                    +-----------+-----------+
//   tap 0, channel 0 | filters   | filters   |
//   tap 0, channel 1 | 0 .. W-1  | W .. 2W-1 | ...
//   ...              |           |           |
//   tap 1, channel 0 |           |           |
//   ...              |           |           |
//                    +-----------+-----------+

#include "oarlock/kernels/tuned/conv/windows.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/gemm.h"
#include "oarlock/kernels/tuned/product.h"

namespace oarlock::internal::kernels::tuned {
namespace {

Prepared PrepareDirectConv(const Conv& op, const EpilogueSpec& spec, PrepareContext& p,
                           const PrologueSpec& prologue) {
  const Dims& w = p.input(kWeights).dims;
  const Dims& y = p.output(0).dims;
  const int64_t depth = NumElements(w) / w[0];
  if (op.groups != 1) return Decline("it has groups");
  Image image;
  if (const std::string why = ConvRefusal(op, p, image); !why.empty()) return Decline(why);
  const Windows windows(image, p.input(kData), !prologue.plain());
  // Gemm splits a long sum only between taps, unless there is just one. So the run at a single tap
  // must be short enough not to drift.
  const int64_t taps = std::ssize(windows.Taps());
  if (taps > 1 && depth / taps > kMaxSumLength) return Decline(kWouldDrift);
  const Panels panels(depth, w[0]);
  const Gemm gemm(panels, windows.Taps(), NumElements(y) / w[0], windows.row_floats(), p.threads(),
                  windows.step());
  const int64_t scratch = windows.ScratchBytes(gemm.max_rows());
  if (IsScratchTooLarge(scratch, NumElements(p.input(kData).dims) + NumElements(y)))
    return Decline(kTooMuchPadding);
  Prepared prepared(p);
  const EpilogueRunner runner(spec, Layout::ChannelsLast(y), 1, gemm.one_pass(), p, prepared);
  const PrologueRunner prologue_runner(prologue, windows.layout(), p, prepared);
  WantConvPanels(panels, depth / w[1], prepared);
  return prepared.Want(kData, windows.layout())
      .Scratch(scratch * p.threads())
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        const auto* x = c.input(kData).raw<float>();
        const auto copy = [&](int64_t begin, int64_t end, float* to) {
          prologue_runner.Copy(c, begin, end, to);
        };
        const auto locate = [&](int64_t begin, int64_t end, int worker) {
          Rows rows = windows.Locate(x, copy, begin, end, c.scratch() + worker * scratch);
          // The copy that concatenates several parts prefetches them itself.
          if (prologue.parts.size() > 1) rows.next = {};
          return rows;
        };
        const int64_t columns = panels.columns();
        gemm.Run(locate, c.input(kWeights).raw<float>(),
                 {c.output(0).mutable_raw<float>(), c.output(0).size() / columns, columns,
                  runner.Bind(c)},
                 [&](auto... part) { runner.ApplyRest(c, part...); });
      });
}

// Returns the dtype in which to keep packed weights. Reading half the bytes matters for a large
// matrix.
DType StorageForWeights(const PrepareContext& p, Prepared& prepared) {
  constexpr int64_t kLeastElements = 1 << 14;
  const Tensor* weights = p.constant(kWeights);
  if (weights == nullptr || weights->size() < kLeastElements || SimdGemm().lanes < 8 ||
      !Equivalent(weights->desc(), DenseLike(weights->desc()))) {
    return DType::kF32;
  }
  // The answer is kept, so that a new shape does not scan the weights again.
  const auto scan = [&] { return Tensor::Empty(NarrowestExactDType(*weights), {}); };
  return prepared.contract()
      .held.emplace_back(Derive(p.problem().derived, "narrowest dtype", *weights, scan))
      ->dtype();
}

// Says whether each matrix of a batch has constant weights of its own, and enough work for all
// threads.
bool IsBatchOfLargeWeights(const PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& w = p.input(kWeights).dims;
  const int batch_axes = x.size() - 2;
  return p.constant(kWeights) != nullptr && x.Slice(0, batch_axes) == w.Slice(0, batch_axes) &&
         x[batch_axes] * x.back() * w.back() >= 1 << 20;
}

Prepared PrepareMatmul(const Matmul&, const EpilogueSpec& spec, PrepareContext& p) {
  const TensorDesc& w = p.input(kWeights);
  const Dims& y = p.output(0).dims;
  const int64_t depth = p.input(kData).dims.back();
  const int64_t columns = y.back();
  if (const std::string why = ProductRefusal(p, NumElements(y), depth); !why.empty())
    return Decline(why);
  const int64_t batch = NumElements(w.dims) / (depth * columns);
  if (batch > 1 && !IsBatchOfLargeWeights(p)) return Decline("the right operand is a batch");
  if (MayRoundToBf16(p, depth)) return Decline(kBf16IsFaster);

  Prepared prepared(p);
  const Panels panels = Panels(depth, columns).StoredAs(StorageForWeights(p, prepared));
  const int64_t rows = NumElements(y) / columns / batch;
  const Gemm gemm(panels, {0}, rows, depth, p.threads());
  const EpilogueRunner runner(spec, Layout::RowMajor(y), y.size() - 1, gemm.one_pass(), p,
                              prepared);
  const Layout layout = w.layout.blocked() || batch > 1 ? Layout::RowMajor(w.dims) : w.layout;
  const Dims& strides = layout.strides();
  WantPanels(panels, "matmul panels", {nullptr, strides.back(), strides[strides.size() - 2]},
             prepared, {batch, depth * columns});
  const bool is_narrow = panels.stored() != DType::kF32;
  return prepared.Want(kWeights, layout)
      .Scratch(rows > kFewRows ? gemm.scratch_bytes() : 0)
      .Implementation(is_narrow ? StrCat(SimdName(), ", weights in ", panels.stored()) : SimdName())
      .Run([=](ExecutionContext& c) {
        for (int64_t i = 0, start = 0; i < batch; ++i, start += rows * columns) {
          gemm.RunOnRows(
              c.input(kData).raw<float>() + i * rows * depth,
              c.input(kWeights).raw<float>() + panels.FloatsFor(i * panels.size()),
              {c.output(0).mutable_raw<float>() + start, rows, columns,
               runner.Bind(c).At(start, 0)},
              [&](int64_t begin, auto... part) { runner.ApplyRest(c, start + begin, part...); },
              c.scratch<float>());
        }
      });
}

}  // namespace

void RegisterDirect(Registry& registry) {
  AddTunedConv(registry, "direct", PrepareDirectConv);
  AddTuned<Matmul>(registry, "direct", PrepareMatmul);
}

}  // namespace oarlock::internal::kernels::tuned
