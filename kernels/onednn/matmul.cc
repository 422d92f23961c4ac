#include "oarlock/framework/ops/matmul.h"

#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/register.h"

namespace oarlock::onednn::internal {
namespace {

struct MatmulHandler : Handler<dnnl::matmul> {
  static Prepared Prepare(const Matmul&, PrepareContext& p) {
    if (p.input(0).dims.Contains(0)) return Decline("oneDNN writes nothing for an empty operand");
    const Dims& y = p.input(1).dims;
    const bool one_matrix = NumElements(y.Slice(0, y.size() - 2)) == 1;
    return one_matrix && p.constant(1) != nullptr ? WithWeights(p) : Batched(p);
  }

  // The batch joins the rows, and the weights are packed once.
  static Prepared WithWeights(PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    const Dims& y = p.input(1).dims;
    const int64_t k = x.dims.back();
    const int64_t m = NumElements(x.dims) / k;
    const int64_t n = y.back();
    const auto pd =
        Describe(PlainDesc(x.dtype, {m, k}), AnyDesc(x.dtype, {k, n}), PlainDesc(x.dtype, {m, n}));
    return Bind(p, pd,
                {In(0, DNNL_ARG_SRC, Layout::RowMajor(x.dims)),
                 Packed(1, DNNL_ARG_WEIGHTS, Layout::RowMajor(y), PlainDesc(x.dtype, {k, n})),
                 Out(0, DNNL_ARG_DST, Layout::RowMajor(p.output(0).dims))});
  }

  // Transposed operands are read where they lie, if the fast code takes them.
  static Prepared Batched(PrepareContext& p) {
    const TensorDesc out(p.output(0), Layout::RowMajor(p.output(0).dims));
    const auto operand = [&](int i, bool as_it_lies) {
      const TensorDesc& t = p.input(i);
      const bool keep = as_it_lies && !IsRowMajor(t);
      return TensorDesc(t.type(), keep ? PlainLike(t) : Layout::RowMajor(t.dims));
    };
    for (const bool as_they_lie : {true, false}) {
      const TensorDesc x = operand(0, as_they_lie);
      const TensorDesc y = operand(1, as_they_lie);
      const auto pd = Describe(Desc(x), Desc(y), Desc(out));
      if (!pd) continue;
      return Bind(p, pd,
                  {In(0, DNNL_ARG_SRC, x.layout), In(1, DNNL_ARG_WEIGHTS, y.layout),
                   Out(0, DNNL_ARG_DST, out.layout)});
    }
    return Bind(p, std::nullopt, {});
  }
};

}  // namespace

void RegisterMatmul(Registry& registry) {
  registry.AddKernel<Matmul>(kOnednnBackend, "matmul", {DType::kF32}, MatmulHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
