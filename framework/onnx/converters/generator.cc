// Converts the ops that generate a tensor from a few numbers: random draws and sampling grids.

#include <bit>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Returns random values from the distribution of `op`. If the node has a seed, that starts a
// sequence, and each run of a Session takes the next draw.
template <class T>
Value Draw(ImportedNode& n, const T& op, DType dtype, const Dims& dims) {
  const Value like = n.Full(dtype, dims, 0);
  if (!n.HasAttribute("seed")) return n(op, like);
  const auto seed = std::bit_cast<uint32_t>(static_cast<float>(n.Get<double>("seed")));
  return n(RandomSequence{T::kNormal, op.offset, op.scale, seed}, like, n.builder().NumberOfRun());
}

template <class T>
Value ConvertRandom(ImportedNode& n) {
  T op{n.Get("mean", 0.0), n.Get("scale", 1.0)};
  if (!T::kNormal) op = {n.Get("low", 0.0), n.Get("high", 1.0) - n.Get("low", 0.0)};
  return Draw(n, op, DTypeAttribute(n, "dtype", n.has(0) ? n.dtype() : DType::kF32),
              n.has(0) ? n.dims() : n.Get<Dims>("shape"));
}

// Gives 1 with the input's probability, as the specification says. ONNX's function body cannot be
// used, because it gives 0 with that probability.
Value ConvertBernoulli(ImportedNode& n) {
  const DType dtype = n.WorkingDType();
  const Value draw = Draw(n, RandomUniformLike{}, dtype, n.dims());
  return n.As(DTypeAttribute(n, "dtype", n.dtype()), n(Less{}, draw, n.As(dtype, n.in(0))));
}

// Input 0 has the unnormalised log-probabilities [batch, classes]. A sample's class is the number
// of running sums that a uniform draw has passed.
Value ConvertMultinomial(ImportedNode& n) {
  OARLOCK_ENFORCE(n.rank() == 2 && n.dim(0, 1) > 0,
                  "the input must be a matrix with at least one class");
  const Value weights = n(Softmax{1}, n.As(DType::kF64, n.in(0)));
  const Value sums = n(Unsqueeze{{1}}, n.Sliced(n(CumSum{1}, weights), 1, 0, n.dim(0, 1) - 1));
  const Value draws =
      Draw(n, RandomUniformLike{}, DType::kF64, {n.dim(0, 0), n.Get<int64_t>("sample_size", 1), 1});
  const Value passed = n.As(DType::kI32, n(LessEqual{}, sums, draws));
  return n.As(DTypeAttribute(n, "dtype", DType::kI32), n(ReduceSum{{2}, false}, passed));
}

// Input 1 is the ratio, and input 2 the training mode. Outside training, nothing is dropped.
Value ConvertDropout(ImportedNode& n) {
  const double ratio = !n.has(2) || n.Int(2) == 0 ? 0 : n.has(1) ? n.Float(1) : 0.5;
  if (ratio == 0) {
    if (n.wants(1)) n.Set(1, n.Full(n.opset() < 10 ? n.dtype() : DType::kBool, n.dims(), 1));
    return n.in(0);
  }
  OARLOCK_ENFORCE(ratio > 0 && ratio < 1, "the ratio must be at least 0, and below 1");
  const Value draw = Draw(n, RandomUniformLike{}, DType::kF32, n.dims());
  const Value kept = n(GreaterEqual{}, draw, n.Like(draw, ratio));
  n.Set(1, kept);
  return n(Mul{}, Times(n, n.in(0), 1 / (1 - ratio)), n.As(n.dtype(), kept));
}

// Returns the centres of `count` pixels in [-1, 1], with `trailing` axes of size 1 after their own.
Value PixelCentres(ImportedNode& n, int64_t count, int trailing) {
  const auto size = static_cast<double>(count);
  const Scale place = n.Get("align_corners", false) ? Scale{count > 1 ? 2 / (size - 1) : 0, -1}
                                                    : Scale{2 / size, 1 / size - 1};
  return n.As(n.dtype(), n(place, n.As(DType::kF64, n.Iota(count, trailing))));
}

Value ConvertAffineGrid(ImportedNode& n) {
  const Dims size = n.List("", 1);
  const int axes = size.size() - 2;
  OARLOCK_ENFORCE(axes == 2 || axes == 3, "the size must have 4 or 5 values");
  const int64_t batch = n.dim(0, 0);
  const Dims theta = {batch, axes, axes + 1};
  OARLOCK_ENFORCE(n.dims() == theta, "theta must have shape ", theta);
  const Dims pixels = size.Slice(2, size.size());
  const Dims column = Concatenate(pixels, {1});
  // Write each pixel in homogeneous coordinates, (x, y, 1) or (x, y, z, 1), where x runs along the
  // last axis.
  std::vector<Value> coordinates;
  for (int axis = axes - 1; axis >= 0; --axis)
    coordinates.push_back(n(Expand{column}, PixelCentres(n, pixels[axis], axes - axis)));
  coordinates.push_back(n.Full(n.dtype(), column, 1));
  const Value points = n.Reshaped(n(Concat{axes}, coordinates), {NumElements(pixels), axes + 1});
  return n.Reshaped(n(Matmul{.transpose_y = true}, points, n.in(0)),
                    Concatenate(Concatenate({batch}, pixels), {axes}));
}

}  // namespace

Converters GeneratorConverters() {
  return {
      {"AffineGrid", InF32<ConvertAffineGrid>},
      {"Bernoulli", ConvertBernoulli},
      {"Dropout", ConvertDropout},
      {"Multinomial", ConvertMultinomial},
      {"RandomNormal", ConvertRandom<RandomNormalLike>},
      {"RandomNormalLike", ConvertRandom<RandomNormalLike>},
      {"RandomUniform", ConvertRandom<RandomUniformLike>},
      {"RandomUniformLike", ConvertRandom<RandomUniformLike>},
  };
}

}  // namespace oarlock::internal
