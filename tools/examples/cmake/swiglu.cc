#include "swiglu.h"

#include <algorithm>
#include <cmath>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/kernels/onednn/handler.h"

namespace acme {

using namespace oarlock;

void SwiGlu::Grad(GradBuilder& g) const {
  const Value upstream = g.Add(Mul{}, {g.dout(0), g.in(1)});
  g.Set(0, g.Add(ActivationGrad<Swish>{{beta}}, {g.in(0), upstream}));
  g.Set(1, g.Add(*this, {g.in(0), g.dout(0)}));
}

namespace {

// A plain kernel gets row-major tensors, whatever came before it.
void SwiGluKernel(ExecutionContext& c) {
  const float beta = c.op<SwiGlu>().beta;
  const auto* gate = c.input(0).data<float>();
  const auto* x = c.input(1).data<float>();
  auto* y = c.output(0).mutable_data<float>();
  for (int64_t i = 0, n = c.input(0).size(); i < n; ++i)
    y[i] = gate[i] / (1 + std::exp(-beta * gate[i])) * x[i];
}

// This is oneDNN's swish, and then its multiplication. They see all three tensors as flat lists, so
// any dense layout will do, and the handler takes that of the gate.
struct SwiGluHandler : onednn::Handler<dnnl::eltwise_forward> {
  static Prepared Prepare(const SwiGlu& op, PrepareContext& p) {
    using namespace onednn;
    const Layout layout = DenseLike(p.input(0));
    const auto flat = PlainDesc(DType::kF32, {NumElements(p.input(0).dims)});
    const Call swish{Describe(kInference, dnnl::algorithm::eltwise_swish, flat, flat, op.beta, 0.F),
                     {In(0, DNNL_ARG_SRC, layout), Temporary(0, DNNL_ARG_DST)}};
    const Call multiply{
        onednn::Handler<dnnl::binary>::Describe(dnnl::algorithm::binary_mul, flat, flat, flat),
        {Temporary(0, DNNL_ARG_SRC_0), In(1, DNNL_ARG_SRC_1, layout),
         Out(0, DNNL_ARG_DST, layout)}};
    // oneDNN's exponential is 0 below -87, so the native kernel takes larger gates, and any NaN.
    return BindChain(p, {swish, multiply})
        .OnlyFor(0, ValueRange::UpTo(80 / std::max(std::abs(op.beta), 1.F)));
  }
};

OARLOCK_REGISTER_OP(SwiGlu);
OARLOCK_REGISTER_KERNEL(SwiGlu, "native", SwiGluKernel, float);
OARLOCK_REGISTER_KERNEL(SwiGlu, "onednn", SwiGluHandler::Prepare, float);

}  // namespace
}  // namespace acme
