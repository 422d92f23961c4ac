#include "oarlock/kernels/native/broadcast.h"

#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {

Prepared PrepareBroadcast(const PrepareContext& p, BinaryLoop loop, int64_t cost) {
  const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
  const int64_t size = SizeOf(p.input(0).dtype);
  const int64_t out_size = SizeOf(p.output(0).dtype);
  return Prepared(p)
      .Want(0, plan.inputs[0])
      .Want(1, plan.inputs[1])
      .Give(0, plan.output)
      .MayAlias(0, 0)
      .MayAlias(0, 1)
      .Run([=, loops = plan.loops](ExecutionContext& c) {
        const std::byte* a = c.input(0).raw();
        const std::byte* b = c.input(1).raw();
        std::byte* y = c.output(0).mutable_raw();
        const Offsets steps = loops.back().strides;
        ParallelFor(TripCount(loops), GrainFor(cost), [&](int64_t begin, int64_t end) {
          ForEachRun(loops, begin, end, [&](const Offsets& at, int64_t count) {
            loop(a + at[1] * size, steps[1], b + at[2] * size, steps[2], y + at[0] * out_size,
                 count);
          });
        });
      });
}

}  // namespace oarlock::internal::native
