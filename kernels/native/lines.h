// Helps kernels that work on each line of a tensor separately. A line is the elements along one
// axis, with the other indices fixed.

#ifndef OARLOCK_KERNELS_NATIVE_LINES_H_
#define OARLOCK_KERNELS_NATIVE_LINES_H_

#include "oarlock/framework/core/kernel.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {

// Views input 0 as [outer, in_length, inner] and the outputs as [outer, out_length, inner].
struct Lines {
  int64_t outer;
  int64_t in_length;
  int64_t out_length;
  int64_t inner;

  int64_t count() const { return outer * inner; }
  // These return the offset at which a line starts in the input and in an output. Its elements lie
  // `inner` apart.
  int64_t In(int64_t line) const { return line / inner * in_length * inner + line % inner; }
  int64_t Out(int64_t line) const { return line / inner * out_length * inner + line % inner; }
};

// Asks `prepared` for input 0 and all outputs in the input's axis order, and returns their lines
// along `axis`.
inline Lines ArrangeLines(const PrepareContext& p, int axis, Prepared& prepared) {
  const TensorDesc& x = p.input(0);
  const Dims& dims = p.output(0).dims;
  const Dims order = AxisOrder({x.dims, PlainLike(x)});
  const Layout output = Layout::Ordered(dims, order);
  prepared.Want(0, Layout::Ordered(x.dims, order));
  for (int i = 0; i < p.num_outputs(); ++i) prepared.Give(i, output);
  const int64_t inner = output.strides()[axis];
  return {NumElements(dims) / dims[axis] / inner, x.dims[axis], dims[axis], inner};
}

// Calls `run(offset, count)` in parallel on all the lines of a dense tensor. The `count` lines at
// `offset` follow each other if the axis is innermost, and are adjacent columns otherwise.
template <class Run>
void ParallelLines(const AxisSplit& split, const Run& run) {
  if (split.inner == 1) {
    return ParallelFor(split.outer, GrainFor(4 * split.length),
                       [&](int64_t begin, int64_t end) { run(begin * split.length, end - begin); });
  }
  // Threads take columns in multiples of this, which is a cache line of f32.
  constexpr int64_t kColumns = 16;
  const int64_t tiles = CeilDiv(split.inner, kColumns);
  ParallelFor(split.outer * tiles, GrainFor(4 * split.length * kColumns),
              [&](int64_t begin, int64_t end) {
                for (int64_t tile = begin, count = 0; tile < end; tile += count) {
                  count = std::min(end - tile, tiles - tile % tiles);
                  const int64_t column = tile % tiles * kColumns;
                  run(tile / tiles * split.length * split.inner + column,
                      std::min(count * kColumns, split.inner - column));
                }
              });
}

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_LINES_H_
