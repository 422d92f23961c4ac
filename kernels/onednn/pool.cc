// The handlers for pooling, its gradient, and reductions. Reductions are here because pooling is
// oneDNN's only fast way to reduce an axis that is not innermost.

#include "oarlock/framework/ops/nn/pool.h"

#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/layout/axis_plans.h"

namespace oarlock::onednn::internal {
namespace {

using enum dnnl::algorithm;

bool IsJit(const auto& pd) {
  return pd && std::string_view(pd->impl_info_str()).starts_with("jit");
}

// oneDNN's maximum skips a NaN, and starts from the lowest float and not from minus infinity.
constexpr ValueRange kAboveTheLowest = {-3e38F, kNotNan.high};

// oneDNN's int8 pooling moves a whole vector that starts at a pixel or, near the tensor's end, one
// that ends with the pixel. In a tensor of less than two vectors, both may reach outside.
bool IsTooShortForInt8(const TensorType& type) {
  constexpr int64_t kVectorBytes = 32;
  return Is8Bit(type.dtype) && NumElements(type.dims) < 2 * kVectorBytes;
}

// Returns whether some mean lies close to both the first and the last of its terms without being
// equal to them. Such terms are nearly constant, and a norm that subtracts the mean from them would
// be left with little but the rounding error of oneDNN's sum.
bool HasInexactMeanOfEquals(const AxisSplit& s, ExecutionContext& c) {
  const auto* x = c.input(0).raw<float>();
  const auto* means = c.output(0).raw<float>();
  for (int64_t outer = 0; outer < s.outer; ++outer, x += s.length * s.inner, means += s.inner) {
    for (int64_t i = 0; i < s.inner; ++i) {
      const float gap =
          std::max(std::abs(x[i] - means[i]), std::abs(x[(s.length - 1) * s.inner + i] - means[i]));
      if (gap > 0 && gap < 0x1p-10F * std::abs(means[i])) return true;
    }
  }
  return false;
}

// Translates a pooling into oneDNN's parameters, or gives the reason why oneDNN must not run it.
class PoolWindow {
 public:
  explicit PoolWindow(const Pooling& pooling) : w_(pooling.window) {
    bool padded = false;
    for (int i = 0; i < w_.rank(); ++i) {
      padded = padded || w_.pads_begin[i] + w_.pads_end[i] > 0;
      // oneDNN has no ceil mode, but more padding at the end has its effect.
      const int64_t reach = (w_.output[i] - 1) * w_.strides[i] + w_.kernel[i];
      w_.pads_end[i] = std::max(w_.pads_end[i], reach - w_.input[i] - w_.pads_begin[i]);
      const int64_t pad = std::max(w_.pads_begin[i], w_.pads_end[i]);
      if (std::max(pad, w_.strides[i]) > 1024)
        refusal_ = "oneDNN is slow on huge pads, and fails on huge strides";
      if (pad >= w_.kernel[i]) refusal_ = "a window may lie wholly in the padding";
      if (w_.dilations[i] != 1) refusal_ = "oneDNN runs dilated pooling as reference code";
    }
    const bool count_pads = pooling.count_include_pad && padded;
    if (count_pads && w_.pads_end != pooling.window.pads_end)
      refusal_ = "oneDNN would count what ceil_mode adds as padding";
    algorithm_ = pooling.max  ? pooling_max
                 : count_pads ? pooling_avg_include_padding
                              : pooling_avg_exclude_padding;
  }

  std::string_view refusal() const { return refusal_; }

  // Calls `describe` with the arguments that the forward and the backward primitive share, and
  // keeps the result only if it is JIT code.
  template <class Describe>
  auto Pass(const TensorDesc& x, const TensorDesc& y, const Describe& describe) const {
    auto pd =
        describe(algorithm_, Desc(x), Desc(y), ToDnnl(w_.strides), ToDnnl(w_.kernel),
                 dnnl::memory::dims(w_.rank(), 0), ToDnnl(w_.pads_begin), ToDnnl(w_.pads_end));
    return IsJit(pd) ? pd : std::nullopt;
  }

 private:
  Window w_;
  dnnl::algorithm algorithm_;
  std::string_view refusal_;
};

// Returns the pairs of input and output layouts to try: the input's blocked layout if it has one,
// and then channels-last.
std::vector<std::pair<TensorDesc, TensorDesc>> Placements(const TensorDesc& x,
                                                          const TensorType& y) {
  std::vector<std::pair<TensorDesc, TensorDesc>> all;
  const TensorDesc kept(x.type(), DenseLike(x));
  // oneDNN's pooling overruns its stack if it is given the zero descriptor.
  if (kept.layout.blocked() && !Desc(kept).is_zero())
    all.emplace_back(kept, TensorDesc(y, DenseLike(x, y.dims)));
  all.emplace_back(TensorDesc(x.type(), Layout::ChannelsLast(x.dims)),
                   TensorDesc(y, Layout::ChannelsLast(y.dims)));
  return all;
}

struct PoolGradHandler : Handler<dnnl::pooling_backward> {
  static Prepared Prepare(const Pooling& pooling, PrepareContext& p) {
    const PoolWindow window(pooling);
    if (!window.refusal().empty()) return Decline(window.refusal());
    for (const auto& [x, y] : Placements(p.input(0), p.input(1).type())) {
      const auto forward = window.Pass(x, y, [](const auto&... all) {
        return Handler<dnnl::pooling_forward>::Describe(kTraining, all...);
      });
      if (!forward) continue;
      const auto pd =
          window.Pass(x, y, [&](const auto&... all) { return Describe(all..., *forward); });
      if (!pd) continue;
      std::vector<Argument> arguments = {In(1, DNNL_ARG_DIFF_DST, y.layout),
                                         Out(0, DNNL_ARG_DIFF_SRC, x.layout)};
      if (!pooling.max) return Bind(p, pd, arguments).Want(0, p.input(0).layout);
      // Only the forward primitive can say where each maximum lies.
      const Argument argmax = Temporary(0, DNNL_ARG_WORKSPACE);
      arguments.push_back(argmax);
      return BindChain(p,
                       {Call{*forward,
                             {In(0, DNNL_ARG_SRC, x.layout), Temporary(1, DNNL_ARG_DST), argmax}},
                        Call{*pd, arguments}})
          .OnlyFor(0, kAboveTheLowest)
          .OnlyFor(1, kFinite);
    }
    return Bind(p, std::nullopt, {});
  }
};

struct PoolHandler : Handler<dnnl::pooling_forward> {
  static Prepared Prepare(const Pooling& pooling, PrepareContext& p) {
    const PoolWindow window(pooling);
    if (!window.refusal().empty()) return Decline(window.refusal());
    const int64_t taps = NumElements(pooling.window.kernel);
    if (!pooling.max && taps > kMaxSumLength) return Decline(DriftRefusal(taps));
    if (IsTooShortForInt8(p.input(0).type()) || IsTooShortForInt8(p.output(0)))
      return Decline("oneDNN reaches outside an int8 tensor this short");
    for (const auto& [x, y] : Placements(p.input(0), p.output(0))) {
      const auto pd =
          window.Pass(x, y, [](const auto&... all) { return Describe(kInference, all...); });
      if (!pd) continue;
      Prepared prepared =
          Bind(p, pd, {In(0, DNNL_ARG_SRC, x.layout), Out(0, DNNL_ARG_DST, y.layout)});
      return pooling.max && IsFloat(x.dtype) ? prepared.OnlyFor(0, kAboveTheLowest) : prepared;
    }
    return Bind(p, std::nullopt, {});
  }

  // Reduces the middle axis of [outer, length, inner] by pooling `outer` images of one column and
  // `inner` channels.
  static Prepared Reduce(ReduceKind kind, const AxisSplit& s, const ReductionPlan& plan,
                         PrepareContext& p) {
    const auto image = [&](int64_t height) {
      const Dims dims = {s.outer, s.inner, height, 1};
      return Desc({{DType::kF32, dims}, Layout::ChannelsLast(dims)});
    };
    const dnnl::memory::dims none = {0, 0};
    const dnnl::memory::dims whole = {s.length, 1};
    const auto pd =
        Describe(kInference, kind == ReduceKind::kMax ? pooling_max : pooling_avg_include_padding,
                 image(s.length), image(1), whole, whole, none, none, none);
    return Bind(
        p, IsJit(pd) ? pd : std::nullopt,
        {Reshaped(In(0, DNNL_ARG_SRC, plan.input)), Reshaped(Out(0, DNNL_ARG_DST, plan.output))});
  }
};

struct ReduceHandler : Handler<dnnl::reduction> {
  static Prepared Prepare(const Reduction& reduction, PrepareContext& p) {
    const ReduceKind kind = reduction.kind;
    if (p.input(0).dims.Contains(0)) return Decline(kEmptyOperand);
    const ReductionPlan plan = PlanReduction(p.input(0), reduction.kept, p.output(0).dims);
    AxisSplit split;
    for (const Loop& loop : plan.loops) {
      const bool reduced = loop.strides[1] == 0;
      if (reduced && split.length > 1) return Decline("the reduced axes are apart in memory");
      (reduced ? split.length : split.length > 1 ? split.inner : split.outer) *= loop.extent;
    }
    if (split.length == 1) return Decline("there is nothing to reduce");
    if (kind != ReduceKind::kMax && split.length > kMaxSumLength)
      return Decline(DriftRefusal(split.length));
    if (kind == ReduceKind::kSum && split.inner > 1)
      return Decline("oneDNN takes such a sum by way of the mean, which leaves a count inexact");
    Prepared prepared =
        split.inner > 1 ? PoolHandler::Reduce(kind, split, plan, p) : Rows(kind, split, plan, p);
    if (kind == ReduceKind::kMax) return prepared.OnlyFor(0, kAboveTheLowest);
    return prepared.KeepIf([kind, split](ExecutionContext& c) {
      // oneDNN's sum may overflow where the mean would not.
      return kFinite.Contains(RangeOf(c.output(0))) &&
             !(kind == ReduceKind::kMean && HasInexactMeanOfEquals(split, c));
    });
  }

  // Reduces the innermost axis with oneDNN's reduction primitive.
  static Prepared Rows(ReduceKind kind, const AxisSplit& split, const ReductionPlan& plan,
                       PrepareContext& p) {
    const dnnl::algorithm algorithm = kind == ReduceKind::kMax    ? reduction_max
                                      : kind == ReduceKind::kMean ? reduction_mean
                                                                  : reduction_sum;
    const auto pd = Describe(algorithm, PlainDesc(DType::kF32, {split.outer, split.length}),
                             PlainDesc(DType::kF32, {split.outer, 1}), 0.F, 0.F);
    return Bind(
        p, pd,
        {Reshaped(In(0, DNNL_ARG_SRC, plan.input)), Reshaped(Out(0, DNNL_ARG_DST, plan.output))});
  }
};

}  // namespace

void RegisterPool(Registry& registry) {
  PoolOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "pooling",
                          std::is_same_v<T, MaxPool>
                              ? std::vector{DType::kF32, DType::kBF16, DType::kI8, DType::kU8}
                              : F32AndBf16(),
                          [](const T& op, PrepareContext& p) {
                            return PoolHandler::Prepare(PoolingOf(op, p.input(0).dims), p);
                          });
  });
  PoolGradOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(
        kOnednnBackend, "pooling_backward", {DType::kF32}, [](const T& op, PrepareContext& p) {
          return PoolGradHandler::Prepare(PoolingOf(op.forward, p.input(0).dims), p);
        });
  });
  // reduce_max and the other reductions are not registered. Masks are full of -inf, which oneDNN's
  // maximum turns into a finite number.
  Family<ReduceSum, ReduceMean, GlobalAvgPool, GlobalMaxPool>::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "reduction", {DType::kF32},
                          [](const T& op, PrepareContext& p) {
                            return ReduceHandler::Prepare(op.Describe(p.input(0).dims), p);
                          });
  });
}

}  // namespace oarlock::onednn::internal
