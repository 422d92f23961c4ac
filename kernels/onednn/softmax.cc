// The handlers for softmax, log-softmax and their gradients.

#include "oarlock/framework/ops/nn/softmax.h"

#include <algorithm>
#include <cmath>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/layout/axis_plans.h"

namespace oarlock::onednn::internal {
namespace {

dnnl::algorithm SoftmaxAlgorithm(bool log) {
  return log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
}

// Describes the tensor as [outer, length] or [outer, length, inner], so the softmax is on axis 1.
dnnl::memory::desc SplitDesc(DType dtype, const AxisSplit& split) {
  Dims dims = {split.outer, split.length};
  if (split.inner > 1) dims.push_back(split.inner);
  return PlainDesc(dtype, dims);
}

struct SoftmaxHandler : Handler<dnnl::softmax_forward> {
  template <class T>
  static Prepared Prepare(const T& op, PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    const int axis = SoftmaxAxis(op.axis, x.rank());
    const Layout layout = SplittableLike(x, axis);
    const AxisSplit split = SplitAround({x.dims, layout}, axis);
    const auto md = SplitDesc(x.dtype, split);
    const auto pd = Describe(kInference, SoftmaxAlgorithm(T::kLog), md, md, 1);
    Prepared prepared = Bind(
        p, pd, {Reshaped(In(0, DNNL_ARG_SRC, layout)), Reshaped(Out(0, DNNL_ARG_DST, layout))});
    // oneDNN's exponential is 0 below -87. Within this range, no value is that far below the
    // maximum.
    if (!T::kLog) return prepared.OnlyFor(0, ValueRange::UpTo(40)).MayAlias(0, 0);
    // oneDNN's logarithm is off by up to 5e-6, which swamps a result near zero and can even make it
    // positive. So results must be clearly negative, except on an axis of length 1, where they are
    // exactly zero.
    return prepared.KeepIf([most = split.length > 1 ? -0x1p-4F : 1e-30F](ExecutionContext& c) {
      const Tensor& y = c.output(0);
      return std::all_of(y.raw<float>(), y.raw<float>() + y.size(),
                         [&](float value) { return std::isfinite(value) && value < most; });
    });
  }
};

// oneDNN's fast gradient needs all three tensors in one layout, with the axis innermost. If an
// input already has such a layout, that one is used.
Layout GradientLayout(const PrepareContext& p, int axis) {
  for (const TensorDesc& input : p.inputs()) {
    const Layout layout = SplittableLike(input, axis);
    if (SplitAround({input.dims, layout}, axis).inner == 1) return layout;
  }
  return WithInnermost(p.input(0), axis);
}

struct SoftmaxGradHandler : Handler<dnnl::softmax_backward> {
  template <class T>
  static Prepared Prepare(const T& op, PrepareContext& p) {
    const TensorDesc& y = p.input(0);
    const int axis = SoftmaxAxis(op.axis, y.rank());
    const Layout layout = GradientLayout(p, axis);
    const auto md = SplitDesc(y.dtype, SplitAround({y.dims, layout}, axis));
    const auto hint = Handler<dnnl::softmax_forward>::DescribeAnyCode(
        {}, kTraining, SoftmaxAlgorithm(T::kLog), md, md, 1);
    // Without AVX-512, oneDNN has only reference code for this. By default a faster kernel is asked
    // first there, so this one runs only for users who turn that off, and in the tests.
    const auto pd =
        hint ? DescribeAnyCode({}, SoftmaxAlgorithm(T::kLog), md, md, md, 1, *hint) : std::nullopt;
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_DST, layout)), Reshaped(In(1, DNNL_ARG_DIFF_DST, layout)),
                 Reshaped(Out(0, DNNL_ARG_DIFF_SRC, layout))})
        .OnlyFor(0, ValueRange::UpTo(80))
        .OnlyFor(1, kModerate)
        .MayAlias(0, 1);
  }
};

}  // namespace

void RegisterSoftmax(Registry& registry) {
  SoftmaxOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "softmax",
                          T::kLog ? std::vector{DType::kF32} : F32AndBf16(),
                          SoftmaxHandler::Prepare<T>);
  });
  SoftmaxGradOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "softmax_backward", {DType::kF32},
                          SoftmaxGradHandler::Prepare<T>);
  });
}

}  // namespace oarlock::onednn::internal
