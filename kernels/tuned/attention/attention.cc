// Attention in one parallel region. The scores of a few queries are made, normalised and used while
// they are in cache, so memory grows with the length of a sequence and not with its square.

#include <algorithm>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

constexpr int64_t kQueries = 48;  // In one task.

// One matrix of a batch. A dim of 1 has a stride of 0.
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

class Heads {
 public:
  Heads(double scale, int64_t depth, int64_t length, int64_t width)
      : scale_{UnaryKind::kLinear, scale, 0}, keys_(depth, length), values_(length, width) {}

  int64_t worker_floats() const {
    return keys_.size() + values_.size() + kQueries * keys_.padded_columns();
  }

  void Run(ExecutionContext& c) const {
    const Dims& dims = c.output(0).dims();
    const int64_t queries = dims[dims.size() - 2];
    const int64_t blocks = CeilDiv(queries, kQueries);
    const int64_t heads = c.output(0).size() / queries / dims.back();
    ParallelTasks(heads * blocks, [&](TaskQueue& queue, int worker) {
      float* keys = c.scratch<float>() + worker * worker_floats();
      float* values = keys + keys_.size();
      for (int64_t task = 0, last = -1; queue.Next(task);) {
        const int64_t head = task / blocks;
        if (std::exchange(last, head) != head) {
          Pack(keys_, c.input(1), dims, head, keys);
          Pack(values_, c.input(2), dims, head, values);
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

  void Attend(ExecutionContext& c, int64_t head, int64_t begin, int64_t rows, const float* keys,
              const float* values, float* scores) const {
    const Dims& dims = c.output(0).dims();
    const int64_t length = keys_.columns();
    const Matrix q(c.input(0), dims, head);
    keys_.Multiply(Rows{c.input(0).raw<float>() + q.start, q.row}.From(begin), rows, keys, scores,
                   length);
    if (c.num_inputs() == 4) {
      const Matrix mask(c.input(3), dims, head);
      add_({scores, 1, length},
           {c.input(3).raw<float>() + mask.start + begin * mask.row, mask.column, mask.row}, scores,
           length, rows);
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
  const Dims& keys = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  if (keys.Contains(0)) return Decline("there are no keys");
  Prepared prepared(p);
  for (int i = 0; i < p.num_inputs(); ++i) {
    // Keys and values are packed from any strides. The others are read along their rows.
    const Layout& layout = p.input(i).layout;
    if (!layout.blocked() && (i == 1 || i == 2 || layout.strides().back() == 1))
      prepared.Want(i, layout);
  }
  // In the queries' order, so that joining the heads again needs no copy.
  Dims order = AxisOrder(p.input(0));
  auto* last = std::ranges::find(order, y.size() - 1);
  std::rotate(last, last + 1, order.end());
  const Heads heads(op.scale, keys[keys.size() - 2], keys.back(), y.back());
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
