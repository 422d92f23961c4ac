// The kernel for resizing. Nearest-neighbour resizing is a remap of all axes at once. Linear and
// cubic resizing filter a single axis, because lowering makes one op for each axis.

#include "oarlock/framework/ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"
#include "oarlock/kernels/native/tensor/remap.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

int64_t Nearest(ResizeRounding rounding, double source, int64_t size) {
  using enum ResizeRounding;
  // Scales are given in f32, so 1/3 is not quite a third. Rounding the source coordinate to f32
  // makes 1 divided by that scale exactly 3 again.
  if (std::abs(source) < 0x1p20) source = static_cast<float>(source);
  const double whole = rounding == kFloor              ? std::floor(source)
                       : rounding == kCeil             ? std::ceil(source)
                       : rounding == kRoundPreferFloor ? std::ceil(source - 0.5)
                                                       : std::floor(source + 0.5);
  return std::clamp<int64_t>(Saturated<int64_t>(whole), 0, size - 1);
}

Prepared PrepareNearest(const Resize& op, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  std::vector<AxisMap> maps(x.size());
  for (int axis = 0; axis < x.size(); ++axis) {
    for (int64_t i = 0; Resamples(op, x, axis) && i < op.sizes[axis]; ++i) {
      const std::optional<double> source = SourceOf(op, x, axis, i);
      maps[axis].push_back(source ? Nearest(op.rounding, *source, x[axis]) : -1);
    }
  }
  return PrepareRemap(p, std::move(maps), op.outside);
}

// Returns the linear or cubic interpolation weight of a tap at this distance from the centre.
double Weight(const Resize& op, double distance) {
  if (op.mode == ResizeMode::kLinear) return 1 - distance;
  const double a = op.cubic_a;
  return distance <= 1 ? ((a + 2) * distance - a - 3) * distance * distance + 1
                       : (((distance - 5) * distance + 8) * distance - 4) * a;
}

// A sparse matrix from input to output indices. Output i is the weighted sum of the taps
// [starts[i], starts[i + 1]). An output with no taps lies outside the crop.
struct Filter {
  std::vector<int64_t> starts = {0};
  std::vector<int64_t> sources;
  std::vector<double> weights;

  // Appends the normalised taps of one output. A `squeeze` below 1 widens the filter, for
  // antialiasing.
  void Add(const Resize& op, double centre, double squeeze, int64_t size) {
    const double reach = (op.mode == ResizeMode::kLinear ? 1 : 2) / squeeze;
    centre = std::clamp(centre, -reach, static_cast<double>(size) + reach);
    for (auto tap = static_cast<int64_t>(std::floor(centre - reach)) + 1;
         static_cast<double>(tap) < centre + reach; ++tap) {
      const double weight = Weight(op, std::abs(static_cast<double>(tap) - centre) * squeeze);
      if (weight == 0 || (op.exclude_outside && (tap < 0 || tap >= size))) continue;
      sources.push_back(std::clamp<int64_t>(tap, 0, size - 1));
      weights.push_back(weight);
    }
    const double total = std::accumulate(weights.begin() + starts.back(), weights.end(), 0.0);
    std::for_each(weights.begin() + starts.back(), weights.end(), [&](double& w) { w /= total; });
  }
};

// Computes the rows [begin, end) of the result, which is viewed as [outer * out_length, inner].
template <class T>
void Blend(const Filter& filter, const Lines& lines, T outside, const T* x, T* y, int64_t begin,
           int64_t end) {
  const int64_t inner = lines.inner;
  x += begin / lines.out_length * lines.in_length * inner;
  for (int64_t row = begin, i = begin % lines.out_length; row < end; ++row) {
    T* out = y + row * inner;
    const T start = filter.starts[i] == filter.starts[i + 1] ? outside : 0;
    for (int64_t l = 0; l < inner; ++l) out[l] = start;
    for (int64_t tap = filter.starts[i]; tap < filter.starts[i + 1]; ++tap) {
      const T* in = x + filter.sources[tap] * inner;
      const auto weight = static_cast<T>(filter.weights[tap]);
#pragma omp simd
      for (int64_t l = 0; l < inner; ++l) out[l] += weight * in[l];
    }
    if (++i == lines.out_length) {
      i = 0;
      x += lines.in_length * inner;
    }
  }
}

Prepared PrepareResize(const Resize& op, PrepareContext& p) {
  if (op.mode == ResizeMode::kNearest) return PrepareNearest(op, p);
  const Dims& x = p.input(0).dims;
  int axis = 0;
  while (!Resamples(op, x, axis)) ++axis;
  Filter filter;
  for (int64_t i = 0; i < op.sizes[axis]; ++i) {
    const std::optional<double> source = SourceOf(op, x, axis, i);
    if (source) filter.Add(op, *source, op.antialias ? std::min(op.scales[axis], 1.0) : 1, x[axis]);
    filter.starts.push_back(std::ssize(filter.sources));
  }
  Prepared prepared(p);
  const Lines lines = ArrangeLines(p, axis, prepared);
  return prepared.Run(
      [lines, outside = op.outside, filter = std::move(filter)](ExecutionContext& c) {
        ParallelFor(lines.outer * lines.out_length, GrainFor(4 + lines.inner),
                    [&](int64_t begin, int64_t end) {
                      FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
                        Blend(filter, lines, static_cast<T>(outside), c.input(0).raw<T>(),
                              c.output(0).mutable_raw<T>(), begin, end);
                      });
                    });
      });
}

}  // namespace

void RegisterResize(Registry& registry) {
  AddKernel<Resize>(registry, "resize", AllDTypes(), PrepareResize);
}

}  // namespace oarlock::internal::kernels::native
