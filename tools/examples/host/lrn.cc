#include "lrn.h"

#include <algorithm>
#include <cmath>

#include "oarlock/kernels/builtins.h"
#include "oarlock/kernels/onednn/handler.h"

namespace acme {
namespace {

namespace onednn = oarlock::onednn;

// A plain kernel gets row-major tensors, whatever came before it.
void LrnKernel(oarlock::ExecutionContext& c) {
  const oarlock::Dims& dims = c.input(0).dims();
  const int64_t plane = dims[2] * dims[3];
  const float* x = c.input(0).data<float>();
  float* y = c.output(0).mutable_data<float>();
  const float alpha = c.op<Lrn>().alpha;
  for (int64_t i = 0; i < dims[0] * dims[1] * plane; ++i) {
    const int64_t channel = i / plane % dims[1];
    const int64_t first = std::max<int64_t>(-Lrn::kSize / 2, -channel);
    const int64_t last = std::min<int64_t>(Lrn::kSize / 2, dims[1] - 1 - channel);
    float sum = 0;
    for (int64_t k = first; k <= last; ++k) sum += x[i + k * plane] * x[i + k * plane];
    y[i] = x[i] / std::pow(1 + alpha * sum / Lrn::kSize, Lrn::kPower);
  }
}

// It asks for channels-last, and declines by itself where oneDNN has only reference code.
struct LrnHandler : onednn::Handler<dnnl::lrn_forward> {
  static oarlock::Prepared Prepare(const Lrn& op, oarlock::PrepareContext& p) {
    const auto layout = oarlock::Layout::ChannelsLast(p.input(0).dims);
    const auto md = onednn::Desc({p.input(0).type(), layout});
    const auto pd = Describe(kInference, dnnl::algorithm::lrn_across_channels, md, md, Lrn::kSize,
                             op.alpha, Lrn::kPower, 1.F);
    return Bind(p, pd, {onednn::In(0, DNNL_ARG_SRC, layout), onednn::Out(0, DNNL_ARG_DST, layout)});
  }
};

OARLOCK_REGISTER_OP(Lrn);
OARLOCK_REGISTER_KERNEL(Lrn, "native", LrnKernel, float);
OARLOCK_REGISTER_KERNEL(Lrn, "onednn", LrnHandler::Prepare, float);

}  // namespace
}  // namespace acme
