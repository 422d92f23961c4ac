// Reductions, and the other ops along one axis.
#include <limits>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

// The node's reduction, of this kind.
class Reducer {
 public:
  explicit Reducer(N& n) : n_(n), axes_(n.List("axes", 1)) {}

  template <class T>
  Value Apply(Value x, bool keep_dims = false) const {
    if (axes_.empty() && n_.Get("noop_with_empty_axes", false)) return x;
    return n_(T{axes_, keep_dims || n_.Get("keepdims", true)}, x);
  }

 private:
  N& n_;
  Dims axes_;
};

template <class T>
Value Reduce(N& n) {
  return Reducer(n).Apply<T>(n.in(0));
}

// For bool, a maximum is "any" and a minimum "all".
template <class T>
Value Extreme(N& n) {
  return n.As(n.dtype(), Reducer(n).Apply<T>(n.As(BoolAsByte(n.dtype()), n.in(0))));
}

// Integers go through f64.
Value Real(N& n) { return IsFloat(n.dtype()) ? n.in(0) : n.As(DType::kF64, n.in(0)); }

Value Sum(N& n, Value x) { return Reducer(n).Apply<ReduceSum>(x); }

Value ConvertSumSquare(N& n) { return Sum(n, n(Mul{}, n.in(0), n.in(0))); }

Value ConvertLogSum(N& n) { return n.As(n.dtype(), n(Log{}, Sum(n, Real(n)))); }

Value ConvertL2(N& n) {
  const auto norm_of = [&](Value x) { return n(Sqrt{}, Sum(n, n(Mul{}, x, x))); };
  // Integers cannot overflow in f64, and a whole norm of them must stay whole.
  if (!IsFloat(n.dtype())) return n.As(n.dtype(), norm_of(Real(n)));
  const Value unit = SafeDivisor(n, Reducer(n).Apply<ReduceMax>(n(Abs{}, n.in(0)), true));
  const Value norm = norm_of(n(Div{}, n.in(0), unit));
  return n(Mul{}, norm, n.Shaped(unit, n.type(norm).dims));
}

Value ConvertL1(N& n) {
  const bool is_unsigned = ToString(n.dtype()).starts_with('u');
  return Sum(n, is_unsigned ? n.in(0) : n(Abs{}, n.in(0)));
}

Value ConvertLogSumExp(N& n) {
  const Reducer reducer(n);
  const Value x = Real(n);
  // An infinite maximum would give inf - inf.
  const Value top = reducer.Apply<ReduceMax>(x, true);
  const Value finite = n(Less{}, n(Abs{}, top), n.Like(x, std::numeric_limits<double>::infinity()));
  const Value shift = n(Where{}, finite, top, n.Like(x, 0));
  const Value log = n(Log{}, reducer.Apply<ReduceSum>(n(Exp{}, n(Sub{}, x, shift))));
  return n.As(n.dtype(), n(Add{}, log, n.Shaped(shift, n.type(log).dims)));
}

template <class T>
Value Arg(N& n) {
  return n(T{n.Axis(0), n.Get("keepdims", true), n.Get("select_last_index", false)}, n.in(0));
}

template <class T>
Value Cumulative(N& n) {
  return n(T{NormalizeAxis(n.Int(1), n.rank()), n.Get("exclusive", false), n.Get("reverse", false)},
           n.in(0));
}

Value ConvertTopK(N& n) {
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
      {"ReduceL1", ConvertL1},
      {"ReduceL2", InF32<ConvertL2>},
      {"ReduceLogSum", InF32<ConvertLogSum>},
      {"ReduceLogSumExp", InF32<ConvertLogSumExp>},
      {"ReduceMax", Extreme<ReduceMax>},
      {"ReduceMean", Reduce<ReduceMean>},
      {"ReduceMin", Extreme<ReduceMin>},
      {"ReduceProd", Reduce<ReduceProd>},
      {"ReduceSum", Reduce<ReduceSum>},
      {"ReduceSumSquare", InF32<ConvertSumSquare>},
      {"TopK", ConvertTopK},
  };
}

}  // namespace oarlock::internal
