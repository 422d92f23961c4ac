// Convolution and matmul as one product, with no unfolded copy of the input.

#include <algorithm>
#include <utility>

#include "oarlock/kernels/tuned/conv/windows.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/gemm.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {
namespace {

void RunInto(const Gemm& gemm, Gemm::Source source, const EpilogueRunner& finisher, int64_t columns,
             ExecutionContext& c) {
  gemm.Run(
      source, c.input(1).raw<float>(),
      {c.output(0).mutable_raw<float>(), c.output(0).size() / columns, columns, finisher.Bind(c)},
      [&](auto... part) { finisher.Rest(c, part...); });
}

Prepared PrepareDirectConv(const Conv& op, const EpilogueSpec& ending, PrepareContext& p,
                           const PrologueSpec& opening) {
  const Dims& w = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  const int64_t depth = NumElements(w) / w[0];
  if (op.groups != 1) return Decline("it has groups");
  if (const std::string why = ProductRefusal(p, NumElements(y), depth); !why.empty())
    return Decline(why);
  if (MayRoundToBf16(p, w[1])) return Decline(kBf16IsFaster);
  const std::optional<Image> image = ImageOf(WindowOf(op, p.input(0).dims, w), w[1]);
  if (const std::string_view why = WindowsRefusal(image, y[0]); !why.empty()) return Decline(why);
  const Windows windows(*image, p.input(0), !opening.plain());
  // A long sum is cut between taps, unless there is only one.
  const int64_t taps = std::ssize(windows.Taps());
  if (taps > 1 && depth / taps > kLongestRun) return Decline(kWouldDrift);
  const Panels panels(depth, w[0]);
  const Gemm gemm(panels, windows.Taps(), NumElements(y) / w[0], windows.row_floats(), p.threads(),
                  windows.step());
  const int64_t scratch = windows.ScratchBytes(gemm.most_rows());
  if (DwarfsTheData(scratch, NumElements(p.input(0).dims) + NumElements(y)))
    return Decline(kTooMuchPadding);
  Prepared prepared(p);
  const EpilogueRunner finisher(ending, Layout::ChannelsLast(y), 1, Gemm::OnePass(panels), p,
                                prepared);
  const PrologueRunner prefix(opening, windows.layout(), p, prepared);
  WantConvPanels(panels, depth / w[1], prepared);
  return prepared.Want(0, windows.layout())
      .Scratch(scratch * p.threads())
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        const auto* x = c.input(0).raw<float>();
        const auto copy = [&](int64_t begin, int64_t end, float* to) {
          prefix.Copy(c, begin, end, to);
        };
        const auto locate = [&](int64_t begin, int64_t end, int worker) {
          Rows rows = windows.Locate(x, copy, begin, end, c.scratch() + worker * scratch);
          if (opening.parts.size() > 1) rows.next = {};  // Parts are fetched as they are joined.
          return rows;
        };
        RunInto(gemm, locate, finisher, panels.columns(), c);
      });
}

Prepared PrepareMatmul(const Matmul&, const EpilogueSpec& ending, PrepareContext& p) {
  const TensorDesc& w = p.input(1);
  const Dims& y = p.output(0).dims;
  const int64_t depth = p.input(0).dims.back();
  const int64_t columns = y.back();
  if (const std::string why = ProductRefusal(p, NumElements(y), depth); !why.empty())
    return Decline(why);
  if (NumElements(w.dims) != depth * columns) return Decline("the right operand is a batch");
  if (MayRoundToBf16(p, depth)) return Decline(kBf16IsFaster);

  const Panels panels(depth, columns);
  const Gemm gemm(panels, {0}, NumElements(y) / columns, depth, p.threads());
  Prepared prepared(p);
  const EpilogueRunner finisher(ending, Layout::RowMajor(y), y.size() - 1, Gemm::OnePass(panels), p,
                                prepared);
  const Layout layout = w.layout.blocked() ? Layout::RowMajor(w.dims) : w.layout;
  return prepared.Want(1, layout)
      .Pack(1, "matmul panels", panels.bytes(),
            [=](const Tensor& weights, std::byte* packed) {
              const Dims& strides = layout.strides();
              panels.Pack({weights.raw<float>(), strides.back(), strides[strides.size() - 2]},
                          packed);
            })
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        const auto locate = [&](int64_t begin, int64_t, int) {
          return Rows{c.input(0).raw<float>(), depth}.From(begin);
        };
        RunInto(gemm, locate, finisher, columns, c);
      });
}

}  // namespace

void RegisterDirect(Registry& registry) {
  AddTunedConv(registry, "direct", PrepareDirectConv);
  AddTuned<Matmul>(registry, "direct", PrepareMatmul);
}

}  // namespace oarlock::internal::kernels::tuned
