// Convolutions, pools, matrix products, softmax and resizing.
#include <algorithm>
#include <cmath>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

template <class T>
Value Windowed(N& n) {
  const Dims kernel = n.Get<Dims>("kernel_shape");
  OARLOCK_ENFORCE(
      !n.has(1) || kernel.empty() || (n.rank(1) >= 2 && n.dims(1).Slice(2, n.rank(1)) == kernel),
      "kernel_shape ", kernel, " does not fit the weights");
  return n(WithWindow(n, T{}), n.given());
}

// The p-norm, given the sum.
Value Norm(N& n, FunctionRef<Value(Value)> sum) {
  const auto p = n.Get("p", 2.0);
  const Value x = n.in(0);
  return n(Pow{}, sum(n(Pow{}, n(Abs{}, x), n.Like(x, p))), n.Like(x, 1 / p));
}

Value ConvertLpPool(N& n) {
  // With what ceil_mode adds as pads, every window has the same divisor.
  const Window w = PoolingOf(WithWindow(n, AvgPool{}).As<AvgPool>(), n.dims()).window;
  AvgPool pool{.kernel = w.kernel,
               .strides = w.strides,
               .pads = w.pads_begin,
               .dilations = w.dilations,
               .count_include_pad = true};
  for (int i = 0; i < w.rank(); ++i) {
    pool.pads.push_back(std::max<int64_t>(
        (w.output[i] - 1) * w.strides[i] + w.Span(i) - w.input[i] - w.pads_begin[i], 0));
  }
  return Norm(
      n, [&](Value x) { return Times(n, n(pool, x), static_cast<double>(NumElements(w.kernel))); });
}

Value ConvertGlobalLpPool(N& n) {
  return Norm(n, [&](Value x) { return n(ReduceSum{SpatialAxes(n.rank()), true}, x); });
}

Value ConvertGemm(N& n) {
  OARLOCK_ENFORCE(n.rank(0) == 2 && n.rank(1) == 2, "A and B must be matrices");
  const Matmul matmul{n.Get("transA", 0) != 0, n.Get("transB", 0) != 0};
  const Value product = Times(n, n(matmul, n.in(0), n.in(1)), n.Get("alpha", 1.0));
  const double beta = n.Get("beta", 1.0);
  return n.has(2) && beta != 0 ? n(Add{}, product, Times(n, n.in(2), beta)) : product;
}

// Before opset 13, these run over all the axes from `axis` on.
Value AlongAxis(N& n, FunctionRef<Value(Value x, int axis)> apply) {
  const int axis = n.Get("axis", n.opset() < 13 ? 1 : -1);
  if (n.opset() >= 13 || axis == -1 || axis == n.rank() - 1) return apply(n.in(0), axis);
  return n.Shaped(apply(n(Flatten{axis}, n.in(0)), -1), n.dims());
}

template <class T>
Value ConvertSoftmax(N& n) {
  return AlongAxis(n, [&](Value x, int axis) { return n(T{axis}, x); });
}

Value ConvertHardmax(N& n) {
  return AlongAxis(n, [&](Value x, int axis) {
    const Dims& dims = n.type(x).dims;
    axis = NormalizeAxis(axis, dims.size());
    const Value positions = n.Iota(dims[axis], dims.size() - 1 - axis);
    return n.As(n.dtype(), n(Equal{}, n(ArgMax{axis, true}, x), positions));
  });
}

// Upsample, and Resize before opset 11.
Value ConvertUpsample(N& n) {
  Resize op = WithAttributes(n, Resize{.coordinates = ResizeCoordinates::kAsymmetric}).As<Resize>();
  if (n.has(1)) op.scales = n.Floats(1);
  op.rounding = ResizeRounding::kFloor;
  if (op.mode != ResizeMode::kNearest) return n(op, n.in(0));
  // The nearest index is rounded up on the axes that shrink, and down on the others.
  Resize shrink = op;
  shrink.rounding = ResizeRounding::kCeil;
  for (size_t i = 0; i < op.scales.size(); ++i) (op.scales[i] < 1 ? op : shrink).scales[i] = 1;
  return n(op, n(shrink, n.in(0)));
}

// One scale for all of `axes`, with which they fit into the op's sizes or cover them.
void KeepAspectRatio(Resize& op, const Dims& x, const Dims& axes, const std::string& policy) {
  OARLOCK_ENFORCE(policy == "not_larger" || policy == "not_smaller",
                  "'keep_aspect_ratio_policy' is ", Quoted(policy));
  std::vector<double> scales;
  for (const int64_t axis : axes)
    scales.push_back(static_cast<double>(op.sizes[axis]) / static_cast<double>(x[axis]));
  op.scales.assign(x.size(), 1);
  for (const int64_t axis : axes) {
    op.scales[axis] = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    op.sizes[axis] = Saturated<int64_t>(std::round(op.scales[axis] * static_cast<double>(x[axis])));
  }
}

Value ConvertResize(N& n) {
  if (n.opset() < 11) return ConvertUpsample(n);
  Resize op = WithAttributes(n, Resize{},
                             {{"coordinate_transformation_mode", "coordinates"},
                              {"nearest_mode", "rounding"},
                              {"cubic_coeff_a", "cubic_a"},
                              {"extrapolation_value", "outside"}})
                  .As<Resize>();
  const int rank = n.rank();
  const Dims axes = NormalizeAxes(n.Get("axes", Dims::Iota(rank)), rank);
  const auto given = [&](size_t input) { return n.has(input) && NumElements(n.dims(input)) > 0; };
  // From lists for `axes` to lists for every axis.
  const auto spread = [&](const auto& values, auto& all, int lists = 1) {
    OARLOCK_ENFORCE(std::ssize(values) == lists * axes.size(), "a list has ", values.size(),
                    " values for ", axes.size(), " axes");
    for (int i = 0; i < std::ssize(values); ++i)
      all[i / axes.size() * rank + axes[i % axes.size()]] = values[i];
  };
  if (op.coordinates == ResizeCoordinates::kTfCropAndResize && given(1)) {
    op.roi.assign(rank, 0);
    op.roi.resize(2 * rank, 1);
    spread(n.Floats(1), op.roi, 2);
  }
  OARLOCK_ENFORCE(given(2) != given(3), "it needs either scales or sizes");
  if (given(2)) {
    op.scales.assign(rank, 1);
    spread(n.Floats(2), op.scales);
  } else {
    op.sizes = n.dims();
    spread(n.Ints(3), op.sizes);
    const auto policy = n.Get<std::string>("keep_aspect_ratio_policy", "stretch");
    if (policy != "stretch") KeepAspectRatio(op, n.dims(), axes, policy);
  }
  return n(op, n.in(0));
}

}  // namespace

Converters NetworkConverters() {
  return {
      {"AveragePool", Windowed<AvgPool>},
      {"Conv", Windowed<Conv>},
      {"ConvTranspose", Windowed<ConvTranspose>},
      {"Gemm", InF32<ConvertGemm>},
      {"GlobalAveragePool", Plain<GlobalAvgPool>},
      {"GlobalLpPool", InF32<ConvertGlobalLpPool>},
      {"GlobalMaxPool", Plain<GlobalMaxPool>},
      {"Hardmax", ConvertHardmax},
      {"LogSoftmax", ConvertSoftmax<LogSoftmax>},
      {"LpPool", InF32<ConvertLpPool>},
      {"MatMul", Plain<Matmul>},
      {"MaxPool", Windowed<MaxPool>},
      {"Resize", ConvertResize},
      {"Softmax", ConvertSoftmax<Softmax>},
      {"Upsample", ConvertUpsample},
  };
}

}  // namespace oarlock::internal
