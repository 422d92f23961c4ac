// The kernels for gathers, scatters and non_zero. Every gather and scatter moves slices between a
// dense list (a gather's result or a scatter's updates) and the places in x that the indices
// select.

#include "oarlock/framework/ops/tensor/index.h"

#include <array>
#include <cstring>

#include "oarlock/kernels/common/broadcast.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/loops.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Describes the slices of one gather or scatter, for row-major tensors.
struct Indexing {
  // These loops run over the slices. Their operands are the list, the indices, and x without its
  // indexed axes.
  std::vector<Loop> loops;
  Dims x;
  // Each slice has `axes` indices, for the consecutive axes of x that start at `first_axis`.
  int first_axis;
  int axes;
  // A slice has this many contiguous elements.
  int64_t width;

  // Calls `visit(offset in the list, offset in x)` for the slices [begin, end). It throws on an
  // index that is out of range.
  template <class Visit>
  void ForEachSlice(const int64_t* indices, int64_t begin, int64_t end, const Visit& visit) const {
    const Dims strides = Layout::RowMajor(x).strides();
    const Offsets steps = loops.back().strides;
    const auto checked = [](int64_t index, int axis, int64_t size) {
      OARLOCK_ENFORCE(index >= -size && index < size, "index ", index, " is out of range for axis ",
                      axis, ", which has ", size, " elements");
      return index < 0 ? index + size : index;
    };
    // Most slices have one index. Its axis is kept in locals, which no store can change.
    ForEachRun(loops, begin, end, [&](const Offsets& run, int64_t count) {
      const Offsets at = run;
      const int64_t size = axes > 0 ? x[first_axis] : 0;
      const int64_t stride = axes > 0 ? strides[first_axis] : 0;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t* index = indices + at[1] + i * steps[1];
        int64_t offset = at[2] + i * steps[2];
        if (axes > 0) offset += checked(*index, first_axis, size) * stride;
        for (int k = 1; k < axes; ++k)
          offset += checked(index[k], first_axis + k, x[first_axis + k]) * strides[first_axis + k];
        visit((at[0] + i * steps[0]) * width, offset);
      }
    });
  }
};

Indexing IndexingOf(const Gather& op, const Dims& x, const Dims& indices) {
  const int axis = NormalizeAxis(op.axis, x.size());
  const int64_t count = NumElements(indices);
  const int64_t width = NumElements(x.Slice(axis + 1, x.size()));
  return {{{NumElements(x.Slice(0, axis)), {count, 0, x[axis] * width}}, {count, {1, 1, 0}}},
          x,
          axis,
          1,
          width};
}

Indexing IndexingOf(const GatherElements& op, const Dims& x, const Dims& indices) {
  const int axis = NormalizeAxis(op.axis, x.size());
  Dims strides = Layout::RowMajor(x).strides();
  strides[axis] = 0;
  const Geometry list{indices, Layout::RowMajor(indices)};
  std::vector<Loop> loops =
      CompactLoops(std::array{list, list, Geometry{indices, Layout(strides)}});
  return {std::move(loops), x, axis, 1, 1};
}

Indexing IndexingOf(const GatherNd& op, const Dims& x, const Dims& indices) {
  const int batch = op.batch_dims;
  const auto axes = static_cast<int>(indices.back());
  const int64_t rows = NumElements(indices.Slice(batch, indices.size() - 1));
  return {
      {{NumElements(x.Slice(0, batch)), {rows, rows * axes, NumElements(x.Slice(batch, x.size()))}},
       {rows, {1, axes, 0}}},
      x,
      batch,
      axes,
      NumElements(x.Slice(batch + axes, x.size()))};
}

template <class Word>
void CopySlice(const Word* from, int64_t width, Word* to) {
  if (width == 1) {
    *to = *from;
  } else {
    std::memcpy(to, from, width * sizeof(Word));
  }
}

Prepared PrepareGather(const Indexing& indexing, PrepareContext& p) {
  return Prepared(p).Run([indexing](ExecutionContext& c) {
    ParallelFor(TripCount(indexing.loops), GrainFor(4 + indexing.width / 2),
                [&](int64_t begin, int64_t end) {
                  DispatchWord(c.input(0).dtype(), [&]<class Word>() {
                    const Word* x = c.input(0).raw<Word>();
                    Word* y = c.output(0).mutable_raw<Word>();
                    indexing.ForEachSlice(c.input(1).raw<int64_t>(), begin, end,
                                          [&](int64_t listed, int64_t at) {
                                            CopySlice(x + at, indexing.width, y + listed);
                                          });
                  });
                });
  });
}

// A scatter runs on one thread, because several updates may go to the same place.
Prepared PrepareScatter(const Indexing& indexing, ScatterReduction reduction, PrepareContext& p) {
  using enum BinaryKind;
  const DType dtype = p.input(0).dtype;
  // This table follows ScatterReduction. A sum of bools is their logical or, which is their
  // maximum.
  const std::array kinds = {dtype == DType::kBool ? kMax : kAdd, kMul, kMin, kMax};
  const bool combines = reduction != ScatterReduction::kNone;
  const Binary combine =
      combines ? BinaryFor(kinds[static_cast<size_t>(reduction) - 1], BoolAsByte(dtype)) : Binary();
  const std::array<Loop, 1> slice = {{{indexing.width, {1, 1, 1}}}};
  return Prepared(p).MayAlias(0, 0).Run([=](ExecutionContext& c) {
    DispatchWord(dtype, [&]<class Word>() {
      const Word* x = c.input(0).raw<Word>();
      const Word* updates = c.input(2).raw<Word>();
      Word* y = c.output(0).mutable_raw<Word>();
      if (x != y) CopySlice(x, c.input(0).size(), y);
      indexing.ForEachSlice(c.input(1).raw<int64_t>(), 0, TripCount(indexing.loops),
                            [&](int64_t listed, int64_t at) {
                              if (!combines)
                                return CopySlice(updates + listed, indexing.width, y + at);
                              auto* to = reinterpret_cast<std::byte*>(y + at);
                              combine(slice, 0, indexing.width, {to},
                                      {reinterpret_cast<const std::byte*>(updates + listed)}, to);
                            });
    });
  });
}

void NonZeroKernel(ExecutionContext& c) {
  const Dims& dims = c.input(0).dims();
  const int64_t count = c.op<NonZero>().count;
  const auto* x = c.input(0).raw<uint8_t>();
  const int64_t size = c.input(0).size();
  OARLOCK_ENFORCE(size - std::count(x, x + size, 0) == count, "x does not have ", count,
                  " elements that are not zero");
  auto* y = c.output(0).mutable_raw<int64_t>();
  Dims index = Dims::Filled(dims.size(), 0);
  for (int64_t i = 0; i < size; ++i, NextIndex(dims, index)) {
    if (x[i] == 0) continue;
    for (int axis = 0; axis < dims.size(); ++axis) y[axis * count] = index[axis];
    ++y;
  }
}

}  // namespace

void RegisterIndexing(Registry& registry) {
  const auto indexing = [](const auto& op, const PrepareContext& p) {
    return IndexingOf(op, p.input(0).dims, p.input(1).dims);
  };
  AddKernels<Family<Gather, GatherElements, GatherNd>>(
      registry, "gather", AllDTypes(),
      [=](const auto& op, PrepareContext& p) { return PrepareGather(indexing(op, p), p); });
  const auto scatter_elements = [=](const ScatterElements& op, PrepareContext& p) {
    return PrepareScatter(indexing(GatherElements{op.axis}, p), op.reduction, p);
  };
  const auto scatter_nd = [=](const ScatterNd& op, PrepareContext& p) {
    return PrepareScatter(indexing(GatherNd{}, p), op.reduction, p);
  };
  AddKernel<ScatterElements>(registry, "scatter", NumbersAndBool(), scatter_elements);
  AddKernel<ScatterNd>(registry, "scatter", NumbersAndBool(), scatter_nd);
  AddKernel<NonZero>(registry, "non_zero", {DType::kBool}, NonZeroKernel);
}

}  // namespace oarlock::internal::kernels::native
