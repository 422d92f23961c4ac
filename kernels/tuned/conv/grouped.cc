// The grouped kernel is the direct one (direct.cc) with a small matrix product for each group. All
// groups read the same windows, each from its own first channel on.
//
//   parallel for each block of output pixels, and each share of the groups:
//     locate the block's windows, unless this worker already has them
//     for each group of the share, and each of its panels:
//       run the GEMM microkernel on the block
//     apply the remaining post-ops
//
// Each group's weights are packed as direct.cc packs a whole convolution's, one group after
// another.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/conv/windows.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// Up to so many channels in a group, the transforms of the Winograd kernel cost more than it saves.
constexpr int64_t kFewGroupChannels = 16;

class GroupedConv {
 public:
  GroupedConv(const Windows& windows, const Dims& weights, int64_t groups, int64_t pixels,
              int threads)
      : windows_(windows),
        taps_(windows.Taps(/*reads_all_channels=*/false)),
        panels_(NumElements(weights) / weights[0], weights[0] / groups),
        groups_(groups),
        pixels_(pixels) {
    // The input and the output of a block stay in the L2 cache while the groups pass over them. Few
    // blocks are shared out by their groups too.
    const int64_t pixel_bytes = (windows.row_floats() + weights[0]) * sizeof(float);
    const int64_t steps = pixels / windows.step();
    const int64_t most = std::max<int64_t>(CacheBytes() / 2 / pixel_bytes, 48);
    blocks_ = std::min(steps, CeilDiv(pixels, most));
    block_ = CeilDiv(steps, blocks_) * windows.step();
    blocks_ = CeilDiv(pixels, block_);
    shares_ = blocks_ % threads == 0 || blocks_ >= 8 * int64_t{threads}
                  ? 1
                  : std::min<int64_t>(groups, threads);
  }

  const Panels& panels() const { return panels_; }
  int64_t worker_bytes() const { return windows_.ScratchBytes(block_); }

  void Run(const EpilogueRunner& runner, ExecutionContext& c) const {
    const auto* x = c.input(kData).raw<float>();
    const auto copy = [x](int64_t begin, int64_t end, float* to) {
      std::copy(x + begin, x + end, to);
    };
    const RegisterEpilogue epilogue = runner.Bind(c);
    const int64_t columns = panels_.columns();
    const int64_t stride = groups_ * columns;
    const int64_t depth = panels_.depth() / std::ssize(taps_);
    ParallelTasks(blocks_ * shares_, [&](TaskQueue& queue, int worker) {
      Rows rows;
      for (int64_t task = 0, located = -1; queue.Next(task);) {
        const int64_t begin = task / shares_ * block_;
        const int64_t count = std::min(block_, pixels_ - begin);
        if (std::exchange(located, begin) != begin)
          rows =
              windows_.Locate(x, copy, begin, begin + count, c.scratch() + worker * worker_bytes());
        const int64_t first = task % shares_ * groups_ / shares_;
        const int64_t last = (task % shares_ + 1) * groups_ / shares_;
        for (int64_t group = first; group < last; ++group) {
          for (int64_t panel = 0; panel < panels_.count(); ++panel) {
            const int64_t column = group * columns + panels_.Begin(panel);
            const float* weights =
                c.input(kWeights).raw<float>() + group * panels_.size() + panels_.Offset(panel);
            panels_.simd().multiply(
                {.a = {rows.data + group * depth, 0, rows.offsets},
                 .rows = count,
                 .taps = taps_,
                 .depth = depth,
                 .panel = weights,
                 .columns = panels_.Columns(panel),
                 .y = c.output(0).mutable_raw<float>() + begin * stride + column,
                 .y_stride = stride,
                 .next = Ahead(weights, panels_.depth() * panels_.Width(panel)),
                 .epilogue = epilogue.At(begin * stride + column, column)});
          }
        }
        runner.ApplyRest(c, begin * stride + first * columns, (last - first) * columns, count,
                         stride);
      }
    });
  }

 private:
  Windows windows_;
  std::vector<int64_t> taps_;
  Panels panels_;
  int64_t groups_;
  int64_t pixels_;
  int64_t block_;
  int64_t blocks_;
  int64_t shares_;
};

Prepared PrepareGrouped(const Conv& op, const EpilogueSpec& spec, PrepareContext& p) {
  const TensorDesc& x = p.input(kData);
  const Dims& w = p.input(kWeights).dims;
  const Dims& y = p.output(0).dims;
  const int64_t depth = NumElements(w) / w[0];
  if (op.groups == 1) return Decline("it has no groups");
  if (w[0] / op.groups < SimdGemm().lanes) return Decline("a group's filters do not fill a vector");
  Image image;
  if (const std::string why = ConvRefusal(op, p, image); !why.empty()) return Decline(why);
  if (depth > kMaxSumLength) return Decline(kWouldDrift);
  const Windows windows(image, x, /*has_prologue=*/false);
  const GroupedConv conv(windows, w, op.groups, NumElements(y) / w[0], p.threads());
  if (IsScratchTooLarge(conv.worker_bytes(), NumElements(x.dims) + NumElements(y)))
    return Decline(kTooMuchPadding);

  Prepared prepared(p);
  const EpilogueRunner runner(spec, p, prepared);
  const int64_t taps = depth / w[1];
  WantPanels(conv.panels(), StrCat("conv panels in ", op.groups, " groups"),
             {nullptr, depth, taps, taps, 1}, prepared, {op.groups, NumElements(w) / op.groups});
  return prepared.Want(kData, windows.layout())
      .Scratch(conv.worker_bytes() * p.threads())
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) { conv.Run(runner, c); });
}

}  // namespace

void RegisterNarrowGroups(Registry& registry) {
  AddTuned<Conv>(registry, "narrow_groups",
                 [](const Conv& op, const EpilogueSpec& spec, PrepareContext& p) {
                   return op.groups == 1 || p.input(kWeights).dims[1] <= kFewGroupChannels
                              ? PrepareGrouped(op, spec, p)
                              : Decline("its groups are wide");
                 });
}

void RegisterGrouped(Registry& registry) { AddTuned<Conv>(registry, "grouped", PrepareGrouped); }

}  // namespace oarlock::internal::kernels::tuned
