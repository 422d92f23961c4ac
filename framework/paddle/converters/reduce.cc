// Converts the reductions, and the other ops that work along an axis.

#include <cmath>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// Adds one of ONNX's reductions over the axes of input 1. An empty list means all axes.
Value Reduced(ImportedNode& n, std::string_view onnx, Value x) {
  const Dims axes = n.Get("reduce_all", false) || n.rank() == 0 ? Dims() : n.List("", 1);
  return ConvertAs(n, onnx, {x}, {{"axes", axes}, {"keepdims", n.Get("keepdim", false)}});
}

Value ConvertSum(ImportedNode& n) {
  const bool widens = n.dtype() == DType::kBool || n.dtype() == DType::kI32;
  return Reduced(n, "ReduceSum", n.As(ResultDType(n, widens ? DType::kI64 : n.dtype()), n.in(0)));
}

// Returns x and the axis in input 1, or the flattened x and 0 if the node says so.
std::pair<Value, int> AlongOneAxis(ImportedNode& n) {
  if (n.Get("flatten", false) || n.rank() == 0) return {n(Reshape{{-1}}, n.in(0)), 0};
  return {n.in(0), NormalizeAxis(n.Int(1), n.rank())};
}

template <class T>
Value ConvertArg(ImportedNode& n) {
  const auto [x, axis] = AlongOneAxis(n);
  const bool keeps = n.Get("keepdims", false);
  const Value index = n.As(ResultDType(n, DType::kI64), n(T{axis, keeps}, x));
  return keeps && x != n.in(0) ? n.Reshaped(index, Dims::Filled(n.rank(), 1)) : index;
}

Value ConvertCumSum(ImportedNode& n) {
  const auto [x, axis] = AlongOneAxis(n);
  return n(CumSum{axis, n.Get("exclusive", false), n.Get("reverse", false)}, x);
}

Value ConvertSort(ImportedNode& n) {
  const int axis = n.Axis(-1);
  return n.SetAll(
      n.builder().AddMany(TopK{n.dims()[axis], axis, n.Get("descending", false)}, {n.in(0)}));
}

Value ConvertPNorm(ImportedNode& n) {
  const double p = n.Get("porder", 2.0);
  const AttributeMap over = {{"axes", n.Get("asvector", false) ? Dims() : Dims{n.Axis(-1)}},
                             {"keepdims", n.Get("keepdim", false)}};
  const auto reduced = [&](std::string_view onnx, Value x) {
    return ConvertAs(n, onnx, {x}, over);
  };
  const Value x = n.in(0);
  if (p == 2) return reduced("ReduceL2", x);
  if (std::isinf(p)) return reduced(p > 0 ? "ReduceMax" : "ReduceMin", n(Abs{}, x));
  if (p == 0) return reduced("ReduceSum", n.As(n.dtype(), n.As(DType::kBool, x)));
  return n(Pow{}, reduced("ReduceSum", n(Pow{}, n(Abs{}, x), n.Like(x, p))), n.Like(x, 1 / p));
}

Signature Reduction(std::string_view name, std::string_view legacy_name, Converter convert) {
  return {name,    legacy_name,
          convert, "X axis=dim|AxisTensor|AxisTensorList",
          "Out",   "dim=axis keep_dim=keepdim"};
}

}  // namespace

Signatures ReduceSignatures() {
  using N = ImportedNode&;
  return {
      Reduction("all", "reduce_all",
                [](N n) { return Reduced(n, "ReduceMin", n.As(DType::kBool, n.in(0))); }),
      Reduction("any", "reduce_any",
                [](N n) { return Reduced(n, "ReduceMax", n.As(DType::kBool, n.in(0))); }),
      Reduction("frobenius_norm", "frobenius_norm",
                [](N n) { return Reduced(n, "ReduceL2", n.in(0)); }),
      Reduction("logsumexp", "logsumexp",
                [](N n) { return Reduced(n, "ReduceLogSumExp", n.in(0)); }),
      Reduction("max amax", "reduce_max reduce_amax",
                [](N n) { return Reduced(n, "ReduceMax", n.in(0)); }),
      Reduction("mean", "reduce_mean", [](N n) { return Reduced(n, "ReduceMean", n.in(0)); }),
      Reduction("min amin", "reduce_min reduce_amin",
                [](N n) { return Reduced(n, "ReduceMin", n.in(0)); }),
      Reduction("prod", "reduce_prod", [](N n) { return Reduced(n, "ReduceProd", n.in(0)); }),
      Reduction("sum", "reduce_sum", ConvertSum),
      {"argmax", "arg_max", ConvertArg<ArgMax>, "X axis="},
      {"argmin", "arg_min", ConvertArg<ArgMin>, "X axis="},
      {"argsort", "argsort", ConvertSort, "X", "Out Indices"},
      {"cumsum", "cumsum", ConvertCumSum, "X axis="},
      {"p_norm", "p_norm", ConvertPNorm},
      {"topk", "top_k_v2", FindConverter("TopK"), "X k=K", "Out Indices"},
  };
}

}  // namespace oarlock::internal::paddle
