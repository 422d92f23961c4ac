// Converts the reductions, and the other ops that work along an axis.

#include <limits>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/math/euclidean_norm.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Reduces x with the op T over the node's axes. `keep_dims` keeps them even if the node does not.
template <class T>
Value ApplyReduction(ImportedNode& n, Value x, bool keep_dims = false) {
  const Dims axes = n.List("axes", 1);
  if (axes.empty() && n.Get("noop_with_empty_axes", false)) return x;
  return n(T{axes, keep_dims || n.Get("keepdims", true)}, x);
}

template <class T>
Value Reduce(ImportedNode& n) {
  return ApplyReduction<T>(n, n.in(0));
}

// Converts ReduceMax and ReduceMin. Bool is reduced as u8, so a maximum means "any" and a minimum
// "all".
template <class T>
Value ConvertMinMax(ImportedNode& n) {
  return n.As(n.dtype(), ApplyReduction<T>(n, n.As(BoolAsByte(n.dtype()), n.in(0))));
}

// Returns input 0, cast to f64 if it holds integers.
Value InputAsFloat(ImportedNode& n) {
  return IsFloat(n.dtype()) ? n.in(0) : n.As(DType::kF64, n.in(0));
}

Value Sum(ImportedNode& n, Value x) { return ApplyReduction<ReduceSum>(n, x); }

Value ConvertSumSquare(ImportedNode& n) { return Sum(n, n(Mul{}, n.in(0), n.in(0))); }

Value ConvertLogSum(ImportedNode& n) { return n.As(n.dtype(), n(Log{}, Sum(n, InputAsFloat(n)))); }

Value ConvertL2(ImportedNode& n) {
  const auto norm_of = [&](Value x) { return n(Sqrt{}, Sum(n, n(Mul{}, x, x))); };
  // Integers are not rescaled: their squares cannot overflow f64, and a whole norm must stay whole.
  if (!IsFloat(n.dtype())) return n.As(n.dtype(), norm_of(InputAsFloat(n)));
  if (n.type(n.in(0)).dtype == DType::kF32 && !n.builder().differentiated()) {
    const Value norm = ApplyReduction<EuclideanNorm>(n, n.in(0));
    return norm == n.in(0) ? n(Abs{}, norm) : norm;
  }
  const Value divisor = SafeDivisor(n, ApplyReduction<ReduceMax>(n, n(Abs{}, n.in(0)), true));
  const Value norm = norm_of(n(Div{}, n.in(0), divisor));
  return n(Mul{}, norm, n.Reshaped(divisor, n.type(norm).dims));
}

Value ConvertL1(ImportedNode& n) {
  return Sum(n, IsUnsigned(n.dtype()) ? n.in(0) : n(Abs{}, n.in(0)));
}

Value ConvertLogSumExp(ImportedNode& n) {
  const Value x = InputAsFloat(n);
  // Subtracting the maximum keeps exp from overflowing. An infinite maximum is replaced by 0, since
  // it would give inf - inf.
  const Value top = ApplyReduction<ReduceMax>(n, x, true);
  const Value finite = n(Less{}, n(Abs{}, top), n.Like(x, std::numeric_limits<double>::infinity()));
  const Value shift = n(Where{}, finite, top, n.Like(x, 0));
  const Value log = n(Log{}, ApplyReduction<ReduceSum>(n, n(Exp{}, n(Sub{}, x, shift))));
  return n.As(n.dtype(), n(Add{}, log, n.Reshaped(shift, n.type(log).dims)));
}

template <class T>
Value Arg(ImportedNode& n) {
  return n(T{n.Axis(0), n.Get("keepdims", true), n.Get("select_last_index", false)}, n.in(0));
}

template <class T>
Value Cumulative(ImportedNode& n) {
  return n(T{NormalizeAxis(n.Int(1), n.rank()), n.Get("exclusive", false), n.Get("reverse", false)},
           n.in(0));
}

Value ConvertTopK(ImportedNode& n) {
  const TopK op{n.has(1) ? n.Int(1) : n.Get<int64_t>("k"), n.Axis(-1), n.Get("largest", true)};
  return n.SetAll(n.builder().AddMany(op, {n.in(0)}));
}

}  // namespace

Converters ReduceConverters() {
  return {
      {"ArgMax", Arg<ArgMax>},
      {"ArgMin", Arg<ArgMin>},
      {"CumProd", Cumulative<CumProd>},
      {"CumSum", Cumulative<CumSum>},
      {"LogCumSumExp", [](ImportedNode& n) { return n(LogCumSumExp{n.Axis(0)}, n.in(0)); }},
      {"ReduceL1", ConvertL1},
      {"ReduceL2", InF32<ConvertL2>},
      {"ReduceLogSum", InF32<ConvertLogSum>},
      {"ReduceLogSumExp", InF32<ConvertLogSumExp>},
      {"ReduceMax", ConvertMinMax<ReduceMax>},
      {"ReduceMean", Reduce<ReduceMean>},
      {"ReduceMin", ConvertMinMax<ReduceMin>},
      {"ReduceProd", Reduce<ReduceProd>},
      {"ReduceSum", Reduce<ReduceSum>},
      {"ReduceSumSquare", InF32<ConvertSumSquare>},
      {"TopK", ConvertTopK},
  };
}

}  // namespace oarlock::internal
