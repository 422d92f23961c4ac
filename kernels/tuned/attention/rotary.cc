// The kernel of a rotary position embedding, which replaces two slices, a negation, a concat, two
// products and a sum by one pass over rows that may lie in any order.

#include <array>
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/layout/loops.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// y may be the same memory as x.
void Rotate(const float* x, const float* cos, const float* sin, int64_t half, float* y) {
#pragma omp simd
  for (int64_t i = 0; i < half; ++i) {
    const float a = x[i];
    const float b = x[half + i];
    y[i] = a * cos[i] - b * sin[i];
    y[half + i] = b * cos[half + i] + a * sin[half + i];
  }
}

Prepared PrepareRotary(const Rotary&, PrepareContext& p) {
  const int last = p.input(0).rank() - 1;
  const int64_t width = p.input(0).dims.back();
  Prepared prepared(p);
  // These say where the rows of the three inputs start. The result lies as x does.
  std::array<Geometry, 3> rows;
  for (int i = 0; i < p.num_inputs(); ++i) {
    const Layout layout = WithInnermost(p.input(i), last);
    prepared.Want(i, layout);
    if (i == 0) prepared.Give(0, layout);
    rows[i] = {p.input(i).dims.Slice(0, last), Layout(layout.strides().Slice(0, last))};
  }
  return prepared.MayAlias(0, 0).Run([width, loops = CompactLoops(rows)](ExecutionContext& c) {
    const Offsets& steps = loops.back().strides;
    ParallelFor(TripCount(loops), GrainFor(width), [&](int64_t begin, int64_t end) {
      ForEachRun(loops, begin, end, [&](const Offsets& at, int64_t count) {
        for (int64_t n = 0; n < count; ++n) {
          const auto row = [&](int i) { return c.input(i).raw<float>() + at[i] + n * steps[i]; };
          Rotate(row(0), row(1), row(2), width / 2,
                 c.output(0).mutable_raw<float>() + at[0] + n * steps[0]);
        }
      });
    });
  });
}

}  // namespace

void RegisterRotary(Registry& registry) {
  registry.AddKernel<Rotary>(kTunedBackend, "rotary", {DType::kF32}, PrepareRotary);
}

}  // namespace oarlock::internal::kernels::tuned
