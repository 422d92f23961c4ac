// The handler for matmul: plain, with post-ops, and in int8.

#include "oarlock/framework/ops/math/matmul.h"

#include <optional>
#include <vector>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/epilogue.h"
#include "oarlock/kernels/onednn/post_ops.h"

namespace oarlock::onednn::internal {
namespace {

// oneDNN recognises an operand's layout by comparing it with a few that it knows, and ignores axes
// of size 1 when it does. But it then reads the strides of those axes, and its primitive cache does
// not tell them apart either. So it is given only layouts that it knows, with their canonical
// stride on every axis.
Layout NearestKnownLayout(const Geometry& operand) {
  const Dims& dims = operand.dims;
  const int last = operand.rank() - 1;
  const Geometry plain{dims, PlainLike(operand)};
  if (dims[last] == 1 || dims[last - 1] == 1 || IsRowMajor(plain)) return Layout::RowMajor(dims);
  // These two orders are attention's heads, as views of [batch, length, heads, width].
  for (const Dims& order : {Dims{0, 2, 1, 3}, Dims{0, 3, 1, 2}}) {
    if (last == 3 && dims[1] > 1 && Equivalent(plain, Layout::Ordered(dims, order)))
      return Layout::Ordered(dims, order);
  }
  Dims order = Dims::Iota(operand.rank());
  if (plain.layout.strides()[last - 1] == 1) std::swap(order[last - 1], order[last]);
  return Layout::Ordered(dims, order);
}

struct MatmulHandler : Handler<dnnl::matmul> {
  static Prepared Prepare(const Matmul&, const Epilogue& epilogue, PrepareContext& p) {
    const TensorDesc& x = p.input(kData);
    const Dims& y = p.input(kWeights).dims;
    if (x.dims.Contains(0)) return Decline(kEmptyOperand);
    const int64_t depth = x.dims.back();
    if (IsFloat(x.dtype) && depth > kMaxSumLength) return Decline(DriftRefusal(depth));
    const bool packable = NumElements(y.Slice(0, y.size() - 2)) == 1 && p.constant(kWeights);
    return packable ? WithWeights(epilogue, p) : Batched(epilogue, p);
  }

  // Handles one constant matrix on the right. The batch is merged into the rows, and the weights
  // are packed once.
  static Prepared WithWeights(const Epilogue& epilogue, PrepareContext& p) {
    const TensorDesc& x = p.input(kData);
    const TensorDesc& y = p.input(kWeights);
    const int64_t k = x.dims.back();
    const int64_t m = NumElements(x.dims) / k;
    const int64_t n = y.dims.back();
    const Layout rows = Layout::RowMajor(x.dims);
    const Argument weights =
        Packed(kWeights, DNNL_ARG_WEIGHTS, Layout::RowMajor(y.dims), PlainDesc(y.dtype, {k, n}));
    if (MayRoundToBf16(p, k)) {
      Prepared rounding =
          Attempt(epilogue, p, PlainDesc(DType::kBF16, {m, k}), AnyDesc(DType::kBF16, {k, n}),
                  {m, n}, {Packed(kData, DNNL_ARG_SRC, rows, PlainDesc(x.dtype, {m, k})), weights});
      if (!rounding.declined()) return rounding;
    }
    return Attempt(epilogue, p, PlainDesc(x.dtype, {m, k}), AnyDesc(y.dtype, {k, n}), {m, n},
                   {In(kData, DNNL_ARG_SRC, rows), weights});
  }

  // Handles all other cases. Transposed operands are read in place if oneDNN has fast code for
  // that.
  static Prepared Batched(const Epilogue& epilogue, PrepareContext& p) {
    const auto attempt = [&](bool as_they_lie) {
      const auto operand = [&](const TensorDesc& t) {
        return TensorDesc(t.type(), as_they_lie ? NearestKnownLayout(t) : Layout::RowMajor(t.dims));
      };
      const TensorDesc x = operand(p.input(kData));
      const TensorDesc y = operand(p.input(kWeights));
      return Attempt(epilogue, p, Desc(x), Desc(y), p.output(0).dims,
                     {In(kData, DNNL_ARG_SRC, x.layout), In(kWeights, DNNL_ARG_WEIGHTS, y.layout)});
    };
    Prepared prepared = attempt(true);
    return prepared.declined() ? attempt(false) : prepared;
  }

  // Describes and binds the primitive, to which the result has the dims `seen`. A residual is tried
  // as an in-place sum first, and then as a binary post-op.
  static Prepared Attempt(const Epilogue& epilogue, PrepareContext& p, const dnnl::memory::desc& x,
                          const dnnl::memory::desc& y, const Dims& seen,
                          std::vector<Argument> arguments) {
    const TensorType& result = p.output(0);
    const Layout layout = Layout::RowMajor(result.dims);
    arguments.push_back(Out(0, DNNL_ARG_DST, layout));
    for (const bool accumulate : {true, false}) {
      const PostOps post_ops(epilogue, p, {layout, seen, result.rank() - 1, 1 << (seen.size() - 1)},
                             accumulate);
      const auto pd = DescribeWith(post_ops.attributes(), x, y, PlainDesc(result.dtype, seen));
      if (pd && !NeedsVnni(pd->impl_info_str(), p)) return post_ops.Bind(*pd, arguments);
      if (!post_ops.accumulates()) break;
    }
    return Bind(p, std::nullopt, {});
  }
};

}  // namespace

void RegisterMatmul(Registry& registry) {
  RegisterWithPostOps(registry, "matmul", MatmulHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
