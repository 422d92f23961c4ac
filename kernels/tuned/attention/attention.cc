// The attention kernel computes softmax(scale * Q x K + mask) x V in one parallel region. The
// scores of a block of queries are computed, normalised and used while they are in cache, so memory
// grows with the length of the sequence and not with its square.
//
//   parallel for each head, and each block of at most 48 queries:
//     if this worker's last task had another head:
//       pack K and V into panels, and multiply the packed K by the scale
//     S = Q[block] x K             (queries x length)
//     S = softmax(S + mask[block])
//     Y[block] = S x V             (queries x width)
//
// Each worker has its own scratch memory. gemm/panels.h shows the format of the panels.
//
//   +----------------+----------------+-------------+
//   | K in panels    | V in panels    | scores S    |
//   | depth x length | length x width | 48 x length |
//   +----------------+----------------+-------------+

#include <algorithm>
#include <utility>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

constexpr int64_t kQueriesPerTask = 48;

// Locates matrix `index` of a batch that broadcasts to `result`. `row` and `column` are its
// strides. They are 0 for a dim of 1, so that such a dim broadcasts.
struct Matrix {
  Matrix(const Tensor& tensor, const Dims& result, int64_t index)
      : start(BatchOffset(tensor.desc(), result, index)) {
    const int last = result.size() - 1;
    row = tensor.dims()[last - 1] == 1 ? 0 : tensor.layout().strides()[last - 1];
    column = tensor.dims()[last] == 1 ? 0 : tensor.layout().strides()[last];
  }

  int64_t start;
  int64_t row;
  int64_t column;
};

// Runs the loop nest above. A key has `depth` elements, a value has `width`, and there are `length`
// of each.
class BlockedAttention {
 public:
  BlockedAttention(double scale, int64_t depth, int64_t length, int64_t width)
      : scale_{UnaryKind::kLinear, scale, 0}, keys_(depth, length), values_(length, width) {}

  int64_t worker_floats() const {
    return keys_.size() + values_.size() + kQueriesPerTask * keys_.padded_columns();
  }

  void Run(ExecutionContext& c) const {
    const Dims& dims = c.output(0).dims();
    const int64_t queries = dims[dims.size() - 2];
    const int64_t blocks = CeilDiv(queries, kQueriesPerTask);
    const int64_t heads = c.output(0).size() / queries / dims.back();
    ParallelTasks(heads * blocks, [&](TaskQueue& queue, int worker) {
      float* keys = c.scratch<float>() + worker * worker_floats();
      float* values = keys + keys_.size();
      for (int64_t task = 0, last = -1; queue.Next(task);) {
        const int64_t head = task / blocks;
        if (std::exchange(last, head) != head) {
          Pack(keys_, c.input(Attention::kKeys), dims, head, keys);
          Pack(values_, c.input(Attention::kValues), dims, head, values);
          if (scale_.alpha != 1) unary_(scale_, keys, keys, keys_.size());
        }
        const int64_t block = task % blocks;
        const int64_t begin = block * queries / blocks;
        Attend(c, head, begin, (block + 1) * queries / blocks - begin, keys, values,
               values + values_.size());
      }
    });
  }

 private:
  static void Pack(const Panels& panels, const Tensor& tensor, const Dims& result, int64_t head,
                   float* to) {
    const Matrix m(tensor, result, head);
    for (int64_t i = 0; i < panels.count(); ++i)
      panels.Pack({tensor.raw<float>() + m.start, m.column, m.row}, i, to + panels.Offset(i));
  }

  // Computes the results of the queries [begin, begin + rows) of one head.
  void Attend(ExecutionContext& c, int64_t head, int64_t begin, int64_t rows, const float* keys,
              const float* values, float* scores) const {
    const Dims& dims = c.output(0).dims();
    const int64_t length = keys_.columns();
    const Tensor& queries = c.input(Attention::kQueries);
    const Matrix q(queries, dims, head);
    keys_.Multiply(Rows{queries.raw<float>() + q.start, q.row}.From(begin), rows, keys, scores,
                   length);
    if (c.num_inputs() > Attention::kMask) {
      const Matrix m(c.input(Attention::kMask), dims, head);
      const float* mask = c.input(Attention::kMask).raw<float>() + m.start + begin * m.row;
      add_({scores, 1, length}, {mask, m.column, m.row}, scores, length, rows);
    }
    softmax_({false, scores, nullptr, scores, rows, 1, length, 1});
    const Matrix y(c.output(0), dims, head);
    values_.Multiply({scores, length}, rows, values,
                     c.output(0).mutable_raw<float>() + y.start + begin * y.row, y.row);
  }

  Unary scale_;
  Panels keys_;
  Panels values_;
  UnaryLoop unary_ = SimdUnary(DType::kF32);
  BinaryRowsLoop add_ = SimdBinary(BinaryKind::kAdd, DType::kF32);
  SoftmaxLoop softmax_ = SimdSoftmax(DType::kF32);
};

Prepared PrepareAttention(const Attention& op, PrepareContext& p) {
  const Dims& keys = p.input(Attention::kKeys).dims;
  const Dims& y = p.output(0).dims;
  if (keys.Contains(0)) return Decline("there are no keys");
  Prepared prepared(p);
  for (int i = 0; i < p.num_inputs(); ++i) {
    // The keys and the values are packed from any strides. The queries and the mask are read in
    // place, so their rows must be contiguous.
    const Layout& layout = p.input(i).layout;
    const bool packed = i == Attention::kKeys || i == Attention::kValues;
    if (!layout.blocked() && (packed || layout.strides().back() == 1)) prepared.Want(i, layout);
  }
  // The result takes the queries' axis order, but with its last axis innermost. The transpose that
  // merges the heads again is then only a view.
  Dims order = AxisOrder(p.input(Attention::kQueries));
  auto* last = std::ranges::find(order, y.size() - 1);
  std::rotate(last, last + 1, order.end());
  const BlockedAttention heads(op.scale, keys[keys.size() - 2], keys.back(), y.back());
  return prepared.Give(0, Layout::Ordered(y, order))
      .Scratch(heads.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([heads](ExecutionContext& c) { heads.Run(c); });
}

}  // namespace

void RegisterAttention(Registry& registry) {
  registry.AddKernel<Attention>(kTunedBackend, "attention", {DType::kF32}, PrepareAttention);
}

}  // namespace oarlock::internal::kernels::tuned
