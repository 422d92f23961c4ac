// Converts convolutions, pooling, matrix products, softmax and resizing.

#include <algorithm>
#include <cmath>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/math/linear_algebra.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Converts a convolution or a pool to the op T.
template <class T>
Value ConvertWindowed(ImportedNode& n) {
  const Dims kernel = n.Get<Dims>("kernel_shape");
  OARLOCK_ENFORCE(
      !n.has(1) || kernel.empty() || (n.rank(1) >= 2 && n.dims(1).Slice(2, n.rank(1)) == kernel),
      "kernel_shape ", kernel, " does not fit the weights");
  return n(WithWindow(n, T{}), n.given());
}

// An index counts through the whole tensor. With `storage_order`, it takes the spatial axes in
// reverse.
Value ConvertMaxPool(ImportedNode& n) {
  const auto pool = WithWindow(n, MaxPool{}).As<MaxPool>();
  if (!n.wants(1)) return n(pool, n.in(0));
  Value indices = n(MaxPoolIndices{pool}, n.in(0));
  const Dims image = n.dims().Slice(2, n.rank());
  const auto number = [&](int64_t value) {
    return n.Scalar(DType::kI64, static_cast<double>(value));
  };
  if (n.Get("storage_order", false) && !image.Contains(0)) {
    Value rest = std::exchange(indices, number(0));
    for (int axis = image.size() - 1; axis >= 0; --axis) {
      indices =
          n(Add{}, n(Mul{}, indices, number(image[axis])), n(Mod{}, rest, number(image[axis])));
      rest = n(Div{}, rest, number(image[axis]));
    }
  }
  const Dims planes = n.dims().Slice(0, 2);
  const Value starts = n(Mul{}, n.Iota(NumElements(planes)), number(NumElements(image)));
  n.Set(1,
        n(Add{}, indices, n.Reshaped(starts, Concatenate(planes, Dims::Filled(image.size(), 1)))));
  return n(pool, n.in(0));
}

// Returns the smallest shape that the node's window pools to that of its input.
Dims UnpooledDims(const ImportedNode& n) {
  const int axes = n.rank() - 2;
  const Dims kernel = n.Get<Dims>("kernel_shape");
  const Dims strides = n.Get("strides", Dims::Filled(kernel.size(), 1));
  const auto pads = n.Get("pads", std::vector<int64_t>(2 * kernel.size()));
  OARLOCK_ENFORCE(kernel.size() == axes && strides.size() == axes && std::ssize(pads) == 2 * axes,
                  "the window does not fit rank ", n.rank());
  Dims dims = n.dims();
  for (int i = 0; i < axes; ++i) {
    const Window w = DescribeWindow({1, 1, dims[2 + i]}, {kernel[i]}, {strides[i]}, {},
                                    {pads[i], pads[axes + i]});
    dims[2 + i] = TransposedWindow(w, AutoPad::kNone, {}, {}).output[0];
  }
  return dims;
}

// The indices count through the whole result, as those of a MaxPool do through its input.
Value ConvertMaxUnpool(ImportedNode& n) {
  OARLOCK_ENFORCE(n.dims(1) == n.dims(), "the indices must have the shape of x");
  const Dims dims = n.has(2) ? n.List("", 2) : UnpooledDims(n);
  const Dims flat = {NumElements(n.dims())};
  return n.Reshaped(n(ScatterElements{}, n.Full(n.dtype(), {NumElements(dims)}, 0),
                      n.Reshaped(n.in(1), flat), n.Reshaped(n.in(0), flat)),
                    dims);
}

Value ConvertGroupedMatMul(ImportedNode& n) {
  const Value matrices = n.Get("transB", 0) != 0 ? n(Transpose{{0, 2, 1}}, n.in(1)) : n.in(1);
  const Value y = n(GroupedMatmul{}, n.in(0), matrices, n.As(DType::kI64, n.in(2)));
  return n.has(3) ? n(Add{}, y, n(Gather{}, n.in(3), n.in(2))) : y;
}

// Returns the p-norm of input 0, where `sum` adds up the elements that belong to each norm.
Value PNorm(ImportedNode& n, FunctionRef<Value(Value)> sum) {
  const auto p = n.Get("p", 2.0);
  const Value x = n.in(0);
  return n(Pow{}, sum(n(Pow{}, n(Abs{}, x), n.Like(x, p))), n.Like(x, 1 / p));
}

Value ConvertLpPool(ImportedNode& n) {
  const Window w = PoolingOf(WithWindow(n, AvgPool{}).As<AvgPool>(), n.dims()).window;
  return PNorm(n, [&](Value x) { return WindowSums(n, w, x); });
}

Value ConvertGlobalLpPool(ImportedNode& n) {
  return PNorm(n, [&](Value x) { return n(ReduceSum{SpatialAxes(n.rank()), true}, x); });
}

Value ConvertGemm(ImportedNode& n) {
  // From opset 29 on, A may be a vector or a batch of matrices.
  OARLOCK_ENFORCE(n.rank(1) == 2 && (n.rank(0) == 2 || n.opset() >= 29),
                  "A and B must be matrices");
  const Matmul matmul{n.Get("transA", 0) != 0 && n.rank(0) > 1, n.Get("transB", 0) != 0};
  const Value product = Times(n, n(matmul, n.in(0), n.in(1)), n.Get("alpha", 1.0));
  const double beta = n.Get("beta", 1.0);
  return n.has(2) && beta != 0 ? n(Add{}, product, Times(n, n.in(2), beta)) : product;
}

// Calls `apply` for Softmax, LogSoftmax or Hardmax. Before opset 13, those treat all the axes from
// `axis` on as one.
Value AlongAxis(ImportedNode& n, FunctionRef<Value(Value x, int axis)> apply) {
  const int axis = n.Get("axis", n.opset() < 13 ? 1 : -1);
  if (n.opset() >= 13 || axis == -1 || axis == n.rank() - 1) return apply(n.in(0), axis);
  return n.Reshaped(apply(n(Flatten{axis}, n.in(0)), -1), n.dims());
}

template <class T>
Value ConvertSoftmax(ImportedNode& n) {
  return AlongAxis(n, [&](Value x, int axis) { return n(T{axis}, x); });
}

Value ConvertHardmax(ImportedNode& n) {
  return AlongAxis(n, [&](Value x, int axis) {
    const Dims& dims = n.type(x).dims;
    axis = NormalizeAxis(axis, dims.size());
    const Value positions = n.Iota(dims[axis], dims.size() - 1 - axis);
    return n.As(n.dtype(), n(Equal{}, n(ArgMax{axis, true}, x), positions));
  });
}

// Converts Upsample, and also Resize before opset 11.
Value ConvertUpsample(ImportedNode& n) {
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

// Gives all of `axes` one scale, with which the result just fits within the op's sizes
// ("not_larger") or just covers them ("not_smaller").
void KeepAspectRatio(Resize& op, const Dims& x, const Dims& axes, const std::string& policy) {
  std::vector<double> scales;
  for (const int64_t axis : axes)
    scales.push_back(static_cast<double>(op.sizes[axis]) / static_cast<double>(x[axis]));
  op.scales.assign(x.size(), 1);
  for (const int64_t axis : axes) {
    op.scales[axis] = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
    op.sizes[axis] = Saturated<int64_t>(std::round(op.scales[axis] * static_cast<double>(x[axis])));
  }
}

Value ConvertResize(ImportedNode& n) {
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
  // Copies `lists` consecutive lists with a value for each of `axes` into lists with a value for
  // every axis.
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
    const auto policy =
        n.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch") KeepAspectRatio(op, n.dims(), axes, policy);
  }
  return n(op, n.in(0));
}

}  // namespace

Value WindowSums(ImportedNode& n, const Window& w, Value x) {
  // A window's sum is its average times the kernel size. For that, every window needs the same
  // divisor, so what ceil_mode adds becomes explicit padding that counts.
  AvgPool pool{.kernel = w.kernel,
               .strides = w.strides,
               .pads = w.pads_begin,
               .dilations = w.dilations,
               .count_include_pad = true};
  for (int i = 0; i < w.rank(); ++i) {
    pool.pads.push_back(std::max<int64_t>(
        (w.output[i] - 1) * w.strides[i] + w.Span(i) - w.input[i] - w.pads_begin[i], 0));
  }
  return Times(n, n(pool, x), static_cast<double>(NumElements(w.kernel)));
}

Converters NetworkConverters() {
  return {
      {"AveragePool", ConvertWindowed<AvgPool>},
      {"Conv", ConvertWindowed<Conv>},
      {"ConvTranspose", ConvertWindowed<ConvTranspose>},
      {"Det", Plain<Determinant>},
      {"Gemm", InF32<ConvertGemm>},
      {"GlobalAveragePool", Plain<GlobalAvgPool>},
      {"GlobalLpPool", InF32<ConvertGlobalLpPool>},
      {"GlobalMaxPool", Plain<GlobalMaxPool>},
      {"GroupedMatMul", InF32<ConvertGroupedMatMul>},
      {"Hardmax", ConvertHardmax},
      {"LogSoftmax", ConvertSoftmax<LogSoftmax>},
      {"LpPool", InF32<ConvertLpPool>},
      {"MatMul", Plain<Matmul>},
      {"MaxPool", ConvertMaxPool},
      {"MaxUnpool", ConvertMaxUnpool},
      {"Resize", ConvertResize},
      {"Softmax", ConvertSoftmax<Softmax>},
      {"Upsample", ConvertUpsample},
  };
}

}  // namespace oarlock::internal
