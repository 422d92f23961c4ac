// Pooling, and reductions: oneDNN's pooling is its only fast way to reduce an axis that is not
// last.

#include "oarlock/framework/ops/pool.h"

#include "oarlock/framework/ops/reduce.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/register.h"
#include "oarlock/layout/axis_plans.h"

namespace oarlock::onednn::internal {
namespace {

using enum dnnl::algorithm;

bool IsJit(const auto& pd) {
  return pd && std::string_view(pd->impl_info_str()).starts_with("jit");
}

struct PoolHandler : Handler<dnnl::pooling_forward> {
  static Prepared Prepare(const Pooling& pooling, PrepareContext& p) {
    if (pooling.max && p.options().strict_math) return Decline(kLosesNan);
    const Window& w = pooling.window;
    // oneDNN has no ceil mode, but more padding at the end has its effect.
    Dims pads_end = w.pads_end;
    bool padded = false;
    for (int i = 0; i < w.rank(); ++i) {
      if (w.dilations[i] != 1) return Decline("oneDNN runs dilated pooling as reference code");
      const int64_t reach = (w.output[i] - 1) * w.strides[i] + w.kernel[i];
      pads_end[i] = std::max(pads_end[i], reach - w.input[i] - w.pads_begin[i]);
      if (std::max(w.pads_begin[i], pads_end[i]) >= w.kernel[i]) {
        return Decline("a window may lie wholly in the padding");
      }
      if (std::max({w.pads_begin[i], pads_end[i], w.strides[i]}) > 1024)
        return Decline("oneDNN is slow on huge pads, and fails on huge strides");
      padded = padded || w.pads_begin[i] + w.pads_end[i] > 0;
    }
    const bool count_pads = pooling.count_include_pad && padded;
    if (count_pads && pads_end != w.pads_end) {
      return Decline("oneDNN would count what ceil_mode adds as padding");
    }
    const dnnl::algorithm algorithm = pooling.max  ? pooling_max
                                      : count_pads ? pooling_avg_include_padding
                                                   : pooling_avg_exclude_padding;

    const TensorDesc& x = p.input(0);
    const TensorType& y = p.output(0);
    const Layout kept = DenseLike(x);
    for (const bool keep : {true, false}) {
      // Pooling overruns its stack on the zero descriptor.
      if (keep && (!kept.blocked() || Desc({x.type(), kept}).is_zero())) continue;
      const Layout in = keep ? kept : Layout::ChannelsLast(x.dims);
      const Layout out = keep ? DenseLike(x, y.dims) : Layout::ChannelsLast(y.dims);
      const auto pd = Describe(kInference, algorithm, Desc({x.type(), in}), Desc({y, out}),
                               ToDnnl(w.strides), ToDnnl(w.kernel), dnnl::memory::dims(w.rank(), 0),
                               ToDnnl(w.pads_begin), ToDnnl(pads_end));
      if (IsJit(pd)) return Bind(p, pd, {In(0, DNNL_ARG_SRC, in), Out(0, DNNL_ARG_DST, out)});
    }
    return Bind(p, std::nullopt, {});
  }

  // [outer, length, inner] as an image of `inner` channels and one column.
  static Prepared Reduce(ReduceKind kind, const AxisSplit& s, const ReductionPlan& plan,
                         PrepareContext& p) {
    const auto image = [&](int64_t height) {
      const Dims dims = {s.outer, s.inner, height, 1};
      return Desc({{DType::kF32, dims}, Layout::ChannelsLast(dims)});
    };
    dnnl::primitive_attr attributes;
    if (kind == ReduceKind::kSum) {
      dnnl::post_ops undo_mean;
      undo_mean.append_eltwise(eltwise_linear, static_cast<float>(s.length), 0);
      attributes.set_post_ops(undo_mean);
    }
    const dnnl::memory::dims none = {0, 0};
    const dnnl::memory::dims whole = {s.length, 1};
    const auto pd =
        DescribeWith(attributes, kInference,
                     kind == ReduceKind::kMax ? pooling_max : pooling_avg_include_padding,
                     image(s.length), image(1), whole, whole, none, none, none);
    return Bind(p, IsJit(pd) ? pd : std::nullopt,
                {In(0, DNNL_ARG_SRC, plan.input), Out(0, DNNL_ARG_DST, plan.output)});
  }
};

struct ReduceHandler : Handler<dnnl::reduction> {
  static Prepared Prepare(const Reduction& reduction, PrepareContext& p) {
    const ReduceKind kind = reduction.kind;
    if (p.options().strict_math) return Decline(kLosesNan);
    if (p.input(0).dims.Contains(0)) return Decline("oneDNN writes nothing for an empty operand");
    const ReductionPlan plan = PlanReduction(p.input(0), reduction.kept, p.output(0).dims);
    AxisSplit split;
    for (const Loop& loop : plan.loops) {
      const bool reduced = loop.strides[1] == 0;
      if (reduced && split.length > 1) return Decline("the reduced axes are apart in memory");
      (reduced ? split.length : split.length > 1 ? split.inner : split.outer) *= loop.extent;
    }
    if (split.length == 1) return Decline("there is nothing to reduce");
    if (kind != ReduceKind::kMax && split.length > kLongestSum) {
      return Decline("oneDNN's f32 sum would drift over ", split.length, " elements");
    }
    if (split.inner > 1) return PoolHandler::Reduce(kind, split, plan, p);

    const dnnl::algorithm algorithm = kind == ReduceKind::kMax    ? reduction_max
                                      : kind == ReduceKind::kMean ? reduction_mean
                                                                  : reduction_sum;
    const auto pd = Describe(algorithm, PlainDesc(DType::kF32, {split.outer, split.length}),
                             PlainDesc(DType::kF32, {split.outer, 1}), 0.F, 0.F);
    return Bind(p, pd, {In(0, DNNL_ARG_SRC, plan.input), Out(0, DNNL_ARG_DST, plan.output)});
  }
};

}  // namespace

void RegisterPool(Registry& registry) {
  PoolOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "pooling",
                          std::is_same_v<T, MaxPool>
                              ? std::vector{DType::kF32, DType::kI8, DType::kU8}
                              : std::vector{DType::kF32},
                          [](const T& op, PrepareContext& p) {
                            return PoolHandler::Prepare(PoolingOf(op, p.input(0).dims), p);
                          });
  });
  // Not the others: masks are full of -inf, of which oneDNN's maximum makes a number.
  Family<ReduceSum, ReduceMean, GlobalAvgPool, GlobalMaxPool>::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "reduction", {DType::kF32},
                          [](const T& op, PrepareContext& p) {
                            return ReduceHandler::Prepare(op.Describe(p.input(0).dims), p);
                          });
  });
}

}  // namespace oarlock::onednn::internal
