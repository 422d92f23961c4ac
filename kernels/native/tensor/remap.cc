// Implements the remap kernel, and with it slice, pad, tile and the gradient of a concat.

#include "oarlock/kernels/native/tensor/remap.h"

#include <algorithm>
#include <cstring>

#include "oarlock/framework/ops/tensor/pad.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/ops/tensor/slice.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

struct MappedAxis {
  AxisMap map;
  int64_t size;
  // This is the axis's stride in the input.
  int64_t stride;
};

// Describes `count` consecutive output elements that are also consecutive in the input, starting at
// offset `source` of their row. If `source` is -1, they all get the fill value.
struct Run {
  int64_t source;
  int64_t count;
};

// Views the output as rows of `width` elements. A row spans the innermost mapped axis and all the
// axes inside it, and every row consists of the same `runs`. `fill` holds the bits of the fill
// value.
struct Task {
  std::vector<MappedAxis> outer;
  std::vector<Run> runs;
  int64_t width = 0;
  uint64_t fill = 0;
  bool only_picks =
      false;  // Each run is one element of the input, as in a shuffle of the innermost axis.
};

template <class Word>
void CopyRows(const Task& task, const Word* x, Word* y, int64_t begin, int64_t end) {
  const auto fill = static_cast<Word>(task.fill);
  for (int64_t row = begin; row < end; ++row) {
    int64_t start = 0;
    bool filled = false;
    int64_t rest = row;
    for (auto axis = task.outer.rbegin(); axis != task.outer.rend(); rest /= (axis++)->size) {
      const int64_t index = axis->map.empty() ? rest % axis->size : axis->map[rest % axis->size];
      filled = filled || index < 0;
      start += index * axis->stride;
    }
    Word* out = y + row * task.width;
    if (task.only_picks && !filled) {
      for (const Run& run : task.runs) *out++ = x[start + run.source];
      continue;
    }
    for (const auto& [source, count] : task.runs) {
      if (filled || source < 0) {
        std::fill_n(out, count, fill);
      } else if (count == 1) {
        *out = x[start + source];
      } else {
        std::memcpy(out, x + start + source, count * sizeof(Word));
      }
      out += count;
    }
  }
}

// Returns the map of a padded axis. A negative pad crops the axis, before the other pad is applied.
AxisMap PadMap(PadMode mode, int64_t size, int64_t before, int64_t after) {
  if (before == 0 && after == 0) return {};
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = size - first + std::min<int64_t>(after, 0);
  const auto source = [&](int64_t i) -> int64_t {
    if (i >= 0 && i < kept) return first + i;
    if (mode == PadMode::kConstant) return -1;
    if (mode == PadMode::kEdge || kept == 1) return first + std::clamp<int64_t>(i, 0, kept - 1);
    const int64_t period = mode == PadMode::kWrap ? kept : 2 * kept - 2;
    const int64_t phase = (i % period + period) % period;
    return first + (phase < kept ? phase : period - phase);
  };
  AxisMap map(size + before + after);
  for (int64_t i = 0; i < std::ssize(map); ++i) map[i] = source(i - std::max<int64_t>(before, 0));
  return map;
}

Prepared PreparePad(const Pad& op, PrepareContext& p) {
  const Dims& dims = p.input(0).dims;
  std::vector<AxisMap> maps(dims.size());
  for (int axis = 0; axis < dims.size(); ++axis)
    maps[axis] = PadMap(op.mode, dims[axis], op.pads[axis], op.pads[dims.size() + axis]);
  return PrepareRemap(p, std::move(maps), op.value);
}

Prepared PrepareSlice(const Slice& op, PrepareContext& p) {
  const Dims& dims = p.input(0).dims;
  const Selection s = SelectionOf(op, dims);
  std::vector<AxisMap> maps(dims.size());
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (s.counts[axis] == dims[axis] && s.starts[axis] == 0) continue;
    for (int64_t i = 0; i < s.counts[axis]; ++i)
      maps[axis].push_back(s.starts[axis] + i * s.steps[axis]);
  }
  return PrepareRemap(p, std::move(maps));
}

Prepared PrepareTile(const Tile&, PrepareContext& p) {
  const Dims& dims = p.input(0).dims;
  std::vector<AxisMap> maps(dims.size());
  for (int axis = 0; axis < dims.size(); ++axis)
    maps[axis] = PadMap(PadMode::kWrap, dims[axis], 0, p.output(0).dims[axis] - dims[axis]);
  return PrepareRemap(p, std::move(maps));
}

}  // namespace

Prepared PrepareRemap(PrepareContext& p, std::vector<AxisMap> maps, double fill) {
  const TensorDesc& x = p.input(0);
  const Dims& dims = p.output(0).dims;
  const Layout output = PlainLike(x, dims);
  const Dims order = AxisOrder({dims, output});
  const Layout input = Layout::Ordered(x.dims, order);

  Task task{.width = 1};
  StoreDouble(x.dtype, fill, &task.fill);
  int last = order.size() - 1;
  for (; last >= 0 && maps[order[last]].empty(); --last) task.width *= dims[order[last]];
  // Turn the innermost map into runs, and merge those that continue each other.
  const AxisMap whole = {0};
  for (const int64_t index : last < 0 ? whole : maps[order[last]]) {
    const Run run{index < 0 ? -1 : index * task.width, task.width};
    Run* open = task.runs.empty() ? nullptr : &task.runs.back();
    if (open != nullptr && run.source == (open->source < 0 ? -1 : open->source + open->count)) {
      open->count += run.count;
    } else {
      task.runs.push_back(run);
    }
  }
  if (last >= 0) task.width *= dims[order[last]];
  task.only_picks = std::ranges::all_of(
      task.runs, [](const Run& run) { return run.count == 1 && run.source >= 0; });
  for (int i = 0; i < last; ++i)
    task.outer.push_back({std::move(maps[order[i]]), dims[order[i]], input.strides()[order[i]]});

  return Prepared(p).Want(0, input).Give(0, output).Run(
      [task = std::move(task)](ExecutionContext& c) {
        Tensor& y = c.output(0);
        ParallelFor(y.size() / task.width, GrainFor(task.width), [&](int64_t begin, int64_t end) {
          DispatchWord(y.dtype(), [&]<class Word>() {
            CopyRows(task, c.input(0).raw<Word>(), y.mutable_raw<Word>(), begin, end);
          });
        });
      });
}

void RegisterRemap(Registry& registry) {
  AddKernel<Slice>(registry, "remap", AllDTypes(), PrepareSlice);
  AddKernel<ConcatGrad>(registry, "remap", FloatTypes::DTypes(),
                        [](const ConcatGrad& op, PrepareContext& p) {
                          return PrepareSlice({{op.start}, {op.start + op.size}, {op.axis}}, p);
                        });
  AddKernel<Tile>(registry, "remap", AllDTypes(), PrepareTile);
  AddKernel<Pad>(registry, "remap", AllDTypes(), PreparePad);
}

}  // namespace oarlock::internal::kernels::native
