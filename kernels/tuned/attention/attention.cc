// The attention kernel computes softmax(scale * Q x K + mask) x V in one parallel region. The
// scores of a block of queries are computed, normalised and used while they are in cache, so memory
// grows with the length of the sequence and not with its square.
//
//   parallel for each head, and each block of at most 48 queries:
//     if this worker's last task had other keys:
//       pack K and V into panels, and multiply the packed K by the scale
//     leave out the panels at the end whose keys the mask hides from the whole block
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
//
// A few queries, as in decoding, would not repay the packing. Each is then multiplied by K and V
// where they lie. In both ways, the heads of a group read their one K and V, which are never
// repeated.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

constexpr int64_t kQueriesPerTask = 48;
constexpr int64_t kFewQueries = 4;

// A key is hidden from a query if its mask is at most kHidden while another's is at least kVisible.
// If no score is larger than kLargestScore, the hidden key's weight is then exactly 0.
constexpr float kHidden = -1e30F;
constexpr float kVisible = -1e20F;
constexpr double kLargestScore = 1e20;

// Returns a tensor's last two axes as a matrix without data. The stride of a dim of 1 is 0, so that
// such a dim broadcasts.
StridedMatrix MatrixOf(const Geometry& tensor) {
  const int last = tensor.rank() - 1;
  const auto stride = [&](int axis) {
    return tensor.dims[axis] == 1 ? 0 : tensor.layout.strides()[axis];
  };
  return {nullptr, tensor.dims[last - 1], tensor.dims[last], stride(last - 1), stride(last)};
}

// Returns the largest magnitude, which is NaN if there is one.
double LargestOf(const float* values, int64_t count) {
  const ValueRange range = RangeOf(values, count);
  return ValueRange().Contains(range) ? std::max(-range.low, range.high) : NAN;
}

// The matrices of one call, head by head.
class Heads {
 public:
  Heads(const Attention& op, ExecutionContext& c) : op_(op), c_(c), dims_(c.output(0).dims()) {
    shared_dims_ = dims_;
    if (op.group_size > 1) shared_dims_[dims_.size() - 3] /= op.group_size;
  }

  int64_t count() const { return c_.output(0).size() / queries() / dims_.back(); }
  int64_t queries() const { return dims_[dims_.size() - 2]; }
  bool has_mask() const { return c_.num_inputs() > Attention::kMask; }

  StridedMatrix Input(Attention::Operand operand, int64_t head) const {
    const Tensor& tensor = c_.input(operand);
    const bool shared = operand == Attention::kKeys || operand == Attention::kValues;
    StridedMatrix matrix = MatrixOf(tensor.desc());
    matrix.data = tensor.raw<float>() +
                  (shared ? BatchOffset(tensor.desc(), shared_dims_, head / op_.group_size)
                          : BatchOffset(tensor.desc(), dims_, head));
    return matrix;
  }
  int64_t result_stride() const { return MatrixOf(c_.output(0).desc()).row_stride; }
  float* Result(int64_t head, int64_t query) const {
    Tensor& y = c_.output(0);
    return y.mutable_raw<float>() + BatchOffset(y.desc(), dims_, head) + query * result_stride();
  }

  // Turns the scores of the queries [begin, begin + rows) for the first `length` keys into weights.
  void Normalize(int64_t head, int64_t begin, int64_t rows, int64_t length, float* scores) const {
    if (has_mask()) {
      const StridedMatrix mask = Input(Attention::kMask, head);
      add_({scores, 1, length},
           {mask.data + begin * mask.row_stride, mask.column_stride, mask.row_stride}, scores,
           length, rows);
    }
    softmax_({false, scores, nullptr, scores, rows, 1, length, 1});
    // If a softmax gives one NaN, it gives nothing else.
    for (float* row = scores; op_.zeroes_nan && rows > 0; --rows, row += length) {
      if (std::isnan(*row)) std::fill_n(row, length, 0.F);
    }
  }

 private:
  const Attention& op_;
  ExecutionContext& c_;
  const Dims& dims_;
  Dims shared_dims_;  // These count the heads of the keys and the values.
  BinaryRowsLoop add_ = SimdBinary(BinaryKind::kAdd, DType::kF32);
  SoftmaxLoop softmax_ = SimdSoftmax(DType::kF32);
};

// Runs the loop nest above. A key has `depth` elements, a value has `width`, and there are `length`
// of each.
class BlockedAttention {
 public:
  BlockedAttention(const Attention& op, int64_t depth, int64_t length, int64_t width)
      : op_(op), keys_(depth, length), values_(length, width) {}

  int64_t worker_floats() const {
    return keys_.size() + values_.size() + kQueriesPerTask * keys_.padded_columns();
  }

  void Run(ExecutionContext& c) const {
    const Heads heads(op_, c);
    const int64_t queries = heads.queries();
    const int64_t blocks = CeilDiv(queries, kQueriesPerTask);
    ParallelTasks(heads.count() * blocks, [&](TaskQueue& queue, int worker) {
      float* keys = c.scratch<float>() + worker * worker_floats();
      float* values = keys + keys_.size();
      float* scores = values + values_.size();
      std::optional<double>
          largest;  // It is the largest of the packed elements, once that is needed.
      for (int64_t task = 0, last = -1; queue.Next(task);) {
        const int64_t head = task / blocks;
        if (std::exchange(last, head / op_.group_size) != head / op_.group_size) {
          Pack(keys_, heads.Input(Attention::kKeys, head), keys);
          Pack(values_, heads.Input(Attention::kValues, head), values);
          if (op_.scale != 1) unary_({UnaryKind::kLinear, op_.scale}, keys, keys, keys_.size());
          largest.reset();
        }
        const int64_t begin = task % blocks * queries / blocks;
        const int64_t rows = (task % blocks + 1) * queries / blocks - begin;
        const StridedMatrix q = heads.Input(Attention::kQueries, head);
        const Rows block = Rows{q.data, q.row_stride}.From(begin);

        int64_t panels = keys_.count();
        if (heads.has_mask())
          panels = VisiblePanels(heads.Input(Attention::kMask, head), begin, rows);
        if (panels < keys_.count()) {
          if (!largest) largest = LargestOf(keys, keys_.size() + values_.size());
          if (!HasModerateScores(block, rows, *largest)) panels = keys_.count();
        }
        const int64_t length = std::min(keys_.columns(), keys_.Begin(panels));
        keys_.MultiplyCorner(block, rows, keys, scores, length, keys_.depth(), panels);
        heads.Normalize(head, begin, rows, length, scores);
        values_.MultiplyCorner({scores, length}, rows, values, heads.Result(head, begin),
                               heads.result_stride(), length, values_.count());
      }
    });
  }

 private:
  static void Pack(const Panels& panels, const StridedMatrix& m, float* to) {
    for (int64_t i = 0; i < panels.count(); ++i)
      panels.Pack({m.data, m.column_stride, m.row_stride}, i, to + panels.Offset(i));
  }

  // Returns how many panels of keys come before those that are hidden from all these queries.
  // Looking is not worth it for few keys.
  int64_t VisiblePanels(const StridedMatrix& mask, int64_t begin, int64_t rows) const {
    constexpr int64_t kLeastKeys = 96;
    if (mask.columns < kLeastKeys) return keys_.count();
    int64_t visible = 1;
    // The last query of a causal block sees the most, so the others then need only a short scan.
    for (int64_t row = mask.rows == 1 ? 0 : rows - 1; row >= 0; --row) {
      const float* line = mask.data + (begin + row) * mask.row_stride;
      int64_t end = mask.columns;
      while (end > visible && line[end - 1] <= kHidden) --end;
      visible = end;
      if (visible == mask.columns ||
          std::none_of(line, line + visible, [](float value) { return value >= kVisible; })) {
        return keys_.count();
      }
    }
    int64_t panels = visible * keys_.count() / keys_.padded_columns();
    while (keys_.Begin(panels) < visible) ++panels;
    return panels;
  }

  // A NaN or an infinity reaches the result even from a hidden key, so such keys may not be left
  // out.
  bool HasModerateScores(const Rows& queries, int64_t rows, double largest_key) const {
    for (int64_t row = 0; row < rows; ++row) {
      const double largest_query = LargestOf(queries.From(row).data, keys_.depth());
      if (!(largest_query * largest_key * static_cast<double>(keys_.depth()) < kLargestScore))
        return false;
    }
    return true;
  }

  Attention op_;
  Panels keys_;
  Panels values_;
  UnaryLoop unary_ = SimdUnary(DType::kF32);
};

// Each worker has room for one scaled query and its scores.
void AttendFewQueries(const Attention& op, int64_t worker_floats, ExecutionContext& c) {
  const Heads heads(op, c);
  const VectorTimesMatrixLoop multiply = SimdVectorTimesMatrix();
  const int64_t length = c.input(Attention::kKeys).dims().back();
  const int64_t cost = heads.queries() * length * c.output(0).dims().back() / 2;
  ParallelFor(heads.count(), GrainFor(cost), [&](int64_t begin, int64_t end, int worker) {
    float* scores = c.scratch<float>() + worker * worker_floats;
    float* query = scores + length;
    for (int64_t head = begin; head < end; ++head) {
      const StridedMatrix q = heads.Input(Attention::kQueries, head);
      for (int64_t row = 0; row < heads.queries(); ++row) {
        const float* given = q.data + row * q.row_stride;
        std::transform(given, given + q.columns, query,
                       [scale = static_cast<float>(op.scale)](float x) { return x * scale; });
        multiply(query, heads.Input(Attention::kKeys, head), scores);
        heads.Normalize(head, row, 1, length, scores);
        multiply(scores, heads.Input(Attention::kValues, head), heads.Result(head, row));
      }
    }
  });
}

Prepared PrepareAttention(const Attention& op, PrepareContext& p) {
  const Dims& keys = p.input(Attention::kKeys).dims;
  const Dims& y = p.output(0).dims;
  if (keys.Contains(0)) return Decline("there are no keys");
  Prepared prepared(p);
  bool few_queries = y[y.size() - 2] <= kFewQueries;
  for (int i = 0; i < p.num_inputs(); ++i) {
    // The keys and the values may have any strides. The queries and the mask are read in place, so
    // their rows must be contiguous.
    const TensorDesc& input = p.input(i);
    if (input.layout.blocked()) continue;
    const bool any_strides = i == Attention::kKeys || i == Attention::kValues;
    if (any_strides || MatrixOf(input).has_contiguous_rows()) prepared.Want(i, input.layout);
    if (any_strides && !MatrixOf(input).has_contiguous_lines()) few_queries = false;
  }
  // The result takes the queries' axis order, but with its last axis innermost. The transpose that
  // merges the heads again is then only a view.
  prepared.Give(
      0, Layout::Ordered(y, MoveToEnd(AxisOrder(p.input(Attention::kQueries)), y.size() - 1)));

  const int64_t depth = keys[keys.size() - 2];
  if (few_queries) {
    const int64_t floats = Staggered(keys.back() + depth);
    return prepared.Scratch(floats * sizeof(float) * p.threads())
        .Implementation(SimdName() + ", few queries")
        .Run([=](ExecutionContext& c) { AttendFewQueries(op, floats, c); });
  }
  const BlockedAttention blocked(op, depth, keys.back(), y.back());
  return prepared.Scratch(blocked.worker_floats() * sizeof(float) * p.threads())
      .Implementation(SimdName())
      .Run([blocked](ExecutionContext& c) { blocked.Run(c); });
}

void ReplaceNan(ExecutionContext& c) {
  const auto* x = c.input(0).raw<float>();
  auto* y = c.output(0).mutable_raw<float>();
  ParallelFor(c.input(0).size(), GrainFor(1), [&](int64_t begin, int64_t end) {
    std::replace_copy_if(x + begin, x + end, y + begin, [](float v) { return std::isnan(v); }, 0.F);
  });
}

}  // namespace

void RegisterAttention(Registry& registry) {
  registry.AddKernel<Attention>(kTunedBackend, "attention", {DType::kF32}, PrepareAttention);
  registry.AddKernel<ZeroNan>(kTunedBackend, "zero_nan", {DType::kF32}, ReplaceNan);
}

}  // namespace oarlock::internal::kernels::tuned
