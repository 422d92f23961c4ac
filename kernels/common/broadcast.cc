// Implements broadcasting binary functions. Their inner loops are in arithmetic.cc and
// simd/elementwise.cc.

#include "oarlock/kernels/common/broadcast.h"

#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels {

void Binary::operator()(std::span<const Loop> loops, int64_t begin, int64_t end, Source a, Source b,
                        std::byte* y) const {
  const Loop& inner = loops.back();
  const Offsets strides = loops.size() > 1 ? loops[loops.size() - 2].strides : Offsets{};
  const auto block = [&](const Offsets& at, int64_t count, int64_t height) {
    const std::byte* left = a.data + (at[1] - a.offset) * size;
    const std::byte* right = b.data + (at[2] - b.offset) * size;
    std::byte* to = y + (at[0] - begin) * result_size;
    if (rows != nullptr) {
      return rows({left, inner.strides[1], strides[1]}, {right, inner.strides[2], strides[2]}, to,
                  count, height);
    }
    for (int64_t i = 0; i < height; ++i) {
      run(left + i * strides[1] * size, inner.strides[1], right + i * strides[2] * size,
          inner.strides[2], to + i * count * result_size, count);
    }
  };
  if (loops.size() == 1)
    return block({begin, begin * inner.strides[1], begin * inner.strides[2]}, end - begin, 1);
  // The innermost loop may be short, so whole runs of it are passed many to a call. Only the
  // partial runs at both ends go one by one.
  const auto part = [&](int64_t from, int64_t to) {
    if (from < to)
      ForEachRun(loops, from, to, [&](const Offsets& at, int64_t count) { block(at, count, 1); });
  };
  const int64_t first = (begin + inner.extent - 1) / inner.extent;
  const int64_t last = end / inner.extent;
  if (first >= last) return part(begin, end);
  part(begin, first * inner.extent);
  ForEachRun(loops.first(loops.size() - 1), first, last,
             [&](const Offsets& at, int64_t height) { block(at, inner.extent, height); });
  part(last * inner.extent, end);
}

Prepared PrepareBroadcast(const PrepareContext& p, Binary binary, int64_t cost) {
  const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
  binary.size = SizeOf(p.input(0).dtype);
  binary.result_size = SizeOf(p.output(0).dtype);
  return Prepared(p)
      .Want(0, plan.inputs[0])
      .Want(1, plan.inputs[1])
      .Give(0, plan.output)
      .MayAlias(0, 0)
      .MayAlias(0, 1)
      .Run([=, loops = plan.loops](ExecutionContext& c) {
        std::byte* y = c.output(0).mutable_raw();
        ParallelFor(TripCount(loops), GrainFor(cost), [&](int64_t begin, int64_t end) {
          binary(loops, begin, end, {c.input(0).raw()}, {c.input(1).raw()},
                 y + begin * binary.result_size);
        });
      });
}

}  // namespace oarlock::internal::kernels
