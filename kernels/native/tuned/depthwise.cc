#include <algorithm>

#include "oarlock/kernels/native/tuned/finisher.h"
#include "oarlock/kernels/native/tuned/tuned.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

// The result of a task, in floats: its post-ops find that in the first cache.
constexpr int64_t kTaskSize = 4096;

Prepared Prepare(const Conv& op, const std::vector<PostOp>& post_ops, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  const int64_t channels = x[1];
  if (op.groups == 1 || op.groups != channels || y[1] != channels) return Decline("it is not depthwise");
  const Window window = WindowOf(op, x, p.input(1).dims);
  if (window.rank() > 2) return Decline("it has three spatial axes");
  const int64_t taps = NumElements(window.kernel);
  if (const std::string why = ProductRefusal(p, NumElements(y), taps); !why.empty()) return Decline(why);

  const std::array<WindowAxis, 3> axes = To3d(window);
  const Image image{axes[1], axes[2], channels};
  const DepthwiseLoop loop = SimdDepthwise(image.w);
if (loop == nullptr) return Decline("it needs AVX2");
const int64_t lanes = SimdMultiplier().lanes;
  const int64_t padded = CeilDiv(channels, lanes) * lanes;
  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    auto* to = reinterpret_cast<float*>(packed);
    std::fill_n(to, padded * taps, 0.F);
    for (int64_t i = 0; i < channels * taps; ++i) {
      const int64_t channel = i / taps;
      to[(channel / lanes * taps + i % taps) * lanes + channel % lanes] = weights.raw<float>()[i];
    }
  };
  Prepared prepared(p);
  const Finisher finisher(post_ops, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p, prepared);
  return prepared.Want(0, Layout::ChannelsLast(x))
      .Pack(1, "depthwise", padded * taps * sizeof(float), pack)
      .Implementation(SimdName())
      .Run([=, batch = x[0]](ExecutionContext& c) {
        const auto& [h, w, unused] = image;
        const int64_t row_size = w.output * channels;
        const int64_t rows = CeilDiv(kTaskSize, row_size);
        const int64_t blocks = CeilDiv(h.output, rows);
        const Tail tail = finisher.Bind(c);
        ParallelTasks(batch * blocks, [&](TaskQueue& queue, int) {
          for (int64_t task = 0; queue.Next(task);) {
            const int64_t start = task / blocks * h.output * row_size;
            const int64_t begin = task % blocks * rows;
            const int64_t end = std::min(h.output, begin + rows);
            loop({image, c.input(0).raw<float>() + task / blocks * h.input * w.input * channels,
                  c.input(1).raw<float>(), c.output(0).mutable_raw<float>() + start, begin, end,
                  tail.At(start, 0)});
            finisher.Rest(c, start + begin * row_size, (end - begin) * row_size);
          }
        });
      });
}

}  // namespace

void RegisterDepthwise(Registry& registry) { AddTuned<Conv>(registry, "depthwise", Prepare); }

}  // namespace oarlock::internal::native
