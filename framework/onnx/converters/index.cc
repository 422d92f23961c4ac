// Converts gathers, scatters and the other ops that select elements by their position.

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/ops/tensor/counting.h"

namespace oarlock::internal {
namespace {

template <class T>
Value ConvertIndexing(ImportedNode& n) {
  return n(WithAttributes(n, T{}), n.given());
}

// A mean takes in the element that is there already. That of integers is rounded down.
template <class T>
Value ConvertScatter(ImportedNode& n) {
  if (n.Get<std::string>("reduction") != "mean") return ConvertIndexing<T>(n);
  T add{.reduction = ScatterReduction::kAdd};
  if constexpr (requires { add.axis; }) add.axis = n.Get("axis", 0);
  const DType dtype = IsFloat(n.dtype())         ? n.WorkingDType()
                      : n.dtype() == DType::kU64 ? DType::kU64
                                                 : DType::kI64;
  const Value sums = n(add, n.As(dtype, n.in(0)), n.in(1), n.As(dtype, n.in(2)));
  const Value counts = n(add, n.Full(dtype, n.dims(0), 1), n.in(1), n.Full(dtype, n.dims(2), 1));
  return n.As(n.dtype(),
              n(Div{}, IsFloat(dtype) ? sums : n(Sub{}, sums, n(Mod{}, sums, counts)), counts));
}

Value ConvertUnique(ImportedNode& n) {
  const Value x = n.HasAttribute("axis") ? n.in(0) : n.Reshaped(n.in(0), {NumElements(n.dims())});
  const int axis = NormalizeAxis(n.Get<int64_t>("axis"), n.type(x).rank());
  const Value rows = n(Flatten{1}, MoveAxis(n, x, axis, 0));
  const std::vector<Value> found = n.builder().AddMany(UniqueRows{n.Get("sorted", true)}, {rows});
  const int64_t count = *n.builder().Known(found[3]).data<int64_t>();
  const Value firsts = n.Sliced(found[0], 0, 0, count);
  n.Set(1, firsts);
  n.Set(2, found[1]);
  n.Set(3, n.Sliced(found[2], 0, 0, count));
  return n(Gather{axis}, x, firsts);
}

// As in ONNX's reference and in ONNX Runtime, the weights go by the columns of the result.
Value ConvertTfIdf(ImportedNode& n) {
  using List = std::vector<int64_t>;
  OARLOCK_ENFORCE(n.rank() == 1 || n.rank() == 2, "the input must have rank 1 or 2");
  const std::string mode = n.Choice("mode", {"TF", "IDF", "TFIDF"});
  const CountNgrams count{n.Get<List>("pool_int64s"),        n.Get<List>("ngram_counts"),
                          n.Get<List>("ngram_indexes"),      n.Get<int64_t>("min_gram_length"),
                          n.Get<int64_t>("max_gram_length"), n.Get<int64_t>("max_skip_count")};
  Value y = n(count, n(Flatten{n.rank() - 1}, n.As(DType::kI64, n.in(0))));
  if (mode == "IDF") y = n(Clip{.max = 1}, y);
  const auto weights = n.Get<std::vector<double>>("weights");
  if (mode != "TF" && !weights.empty()) {
    const Value factors =
        n.As(DType::kF32, n.builder().Constant(Tensor::FromVector({std::ssize(weights)}, weights)));
    y = n(Mul{}, y, WithLength(n, factors, 0, n.type(y).dims[1]));
  }
  return n.rank() == 1 ? n(Squeeze{{0}}, y) : y;
}

// Returns column - row for each position in the last two axes of input 0.
Value DiagonalIndex(ImportedNode& n) {
  return n(Sub{}, n.Iota(n.dim(0, -1)), n.Iota(n.dim(0, -2), 1));
}

Value ConvertTrilu(ImportedNode& n) {
  const Value k = n.has(1) ? n.Reshaped(n.in(1), {}) : n.Scalar(DType::kI64, 0);
  const Value kept =
      n(n.Get("upper", true) ? Op(GreaterEqual{}) : Op(LessEqual{}), DiagonalIndex(n), k);
  return n(Where{}, kept, n.in(0), n.Like(n.in(0), 0));
}

Value ConvertEyeLike(ImportedNode& n) {
  const Value ones = n(Equal{}, DiagonalIndex(n), n.Scalar(DType::kI64, n.Get("k", 0.0)));
  return n.As(n.HasAttribute("dtype") ? DTypeOfOnnx(n.Get<int64_t>("dtype")) : n.dtype(), ones);
}

Value ConvertOneHot(ImportedNode& n) {
  const int axis = NormalizeAxis(n.Get("axis", -1), n.rank() + 1);
  const auto depth = Saturated<int64_t>(n.Float(1));
  const Value positions = n.Iota(depth, n.rank() - axis);
  const Value indices = n(Unsqueeze{{axis}}, n.As(DType::kI64, n.in(0)));
  // A negative index counts from the end, so it is compared again with the depth added.
  const Value from_end = n(Add{}, indices, n.Like(indices, static_cast<double>(depth)));
  const Value hot = n(BitwiseOr{}, n(Equal{}, indices, positions), n(Equal{}, from_end, positions));
  OARLOCK_ENFORCE(n.dims(2) == Dims{2}, "it needs two values");
  return n(Where{}, hot, n.Sliced(n.in(2), 0, 1, 2), n.Sliced(n.in(2), 0, 0, 1));
}

Value ConvertCompress(ImportedNode& n) {
  OARLOCK_ENFORCE(n.rank(1) == 1, "the condition must be a vector");
  const Value indices = n(Squeeze{{0}}, n(NonZero{}, n.in(1)));
  return n.HasAttribute("axis") ? n(Gather{n.Axis(0)}, n.in(0), indices)
                                : n(Gather{}, n(Reshape{{-1}}, n.in(0)), indices);
}

Value ConvertReverseSequence(ImportedNode& n) {
  const int time = NormalizeAxis(n.Get("time_axis", 0), n.rank());
  const int batch = NormalizeAxis(n.Get("batch_axis", 1), n.rank());
  const Value steps = n.Iota(n.dims()[time], n.rank() - 1 - time);
  const Value lengths =
      n.Reshaped(n.in(1), Concatenate({n.dims()[batch]}, Dims::Filled(n.rank() - 1 - batch, 1)));
  const Value mirrored = n(Sub{}, n(Sub{}, lengths, n.Like(steps, 1)), steps);
  const Value sources = n(Where{}, n(Less{}, steps, lengths), mirrored, steps);
  return n(GatherElements{time}, n.in(0), n(Expand{n.dims()}, sources));
}

}  // namespace

Converters IndexConverters() {
  return {
      {"Compress", ConvertCompress},
      {"EyeLike", ConvertEyeLike},
      {"Gather", [](ImportedNode& n) { return n(Gather{n.Axis(0)}, n.in(0), n.in(1)); }},
      {"GatherElements", ConvertIndexing<GatherElements>},
      {"GatherND", ConvertIndexing<GatherNd>},
      {"NonZero", Plain<NonZero>},
      {"OneHot", ConvertOneHot},
      {"ReverseSequence", ConvertReverseSequence},
      {"Scatter", ConvertIndexing<ScatterElements>},
      {"ScatterElements", ConvertScatter<ScatterElements>},
      {"ScatterND", ConvertScatter<ScatterNd>},
      {"TfIdfVectorizer", ConvertTfIdf},
      {"Trilu", ConvertTrilu},
      {"Unique", ConvertUnique},
      {"com.microsoft.Trilu", ConvertTrilu},
  };
}

}  // namespace oarlock::internal
