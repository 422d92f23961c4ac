// Converts the ops that generate a tensor from a few numbers: random draws, window functions and
// sampling grids.

#include <bit>
#include <numbers>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Returns the dtype that an attribute names, or `fallback` if the node lacks it.
DType DTypeAttribute(const OnnxNode& n, std::string_view attribute, DType fallback) {
  return n.HasAttribute(attribute) ? DTypeOfOnnx(n.Get<int64_t>(attribute)) : fallback;
}

// Returns random values from the distribution of `op`. If the node has a seed, that starts a
// sequence, and each run of a Session takes the next draw.
template <class T>
Value Draw(OnnxNode& n, const T& op, DType dtype, const Dims& dims) {
  const Value like = n.Full(dtype, dims, 0);
  if (!n.HasAttribute("seed")) return n(op, like);
  const auto seed = std::bit_cast<uint32_t>(n.Get<float>("seed"));
  return n(RandomSequence{T::kNormal, op.offset, op.scale, seed}, like, n.builder().NumberOfRun());
}

template <class T>
Value ConvertRandom(OnnxNode& n) {
  T op{n.Get("mean", 0.0), n.Get("scale", 1.0)};
  if (!T::kNormal) op = {n.Get("low", 0.0), n.Get("high", 1.0) - n.Get("low", 0.0)};
  return Draw(n, op, DTypeAttribute(n, "dtype", n.has(0) ? n.dtype() : DType::kF32),
              n.has(0) ? n.dims() : n.Get<Dims>("shape"));
}

// Gives 1 with the input's probability, as the specification says. ONNX's function body cannot be
// used, because it gives 0 with that probability.
Value ConvertBernoulli(OnnxNode& n) {
  const DType dtype = n.WorkingDType();
  const Value draw = Draw(n, RandomUniformLike{}, dtype, n.dims());
  return n.As(DTypeAttribute(n, "dtype", n.dtype()), n(Less{}, draw, n.As(dtype, n.in(0))));
}

// Returns the window a0 - a1 cos(t) + a2 cos(2 t), where t runs over one period.
Value CosineWindow(OnnxNode& n, double a0, double a1, double a2) {
  const int64_t size = n.Int(0);
  const double period = static_cast<double>(size) - (n.Get("periodic", true) ? 0 : 1);
  const Value turns = n(Div{}, n.As(DType::kF64, n.Iota(size)), n.Scalar(DType::kF64, period));
  const auto cosine = [&](int harmonic) {
    return n(Cos{}, Times(n, turns, 2 * std::numbers::pi * harmonic));
  };
  const Value window = n(Add{}, n(Scale{-a1, a0}, cosine(1)), Times(n, cosine(2), a2));
  return n.As(DTypeAttribute(n, "output_datatype", DType::kF32), window);
}

// Returns the centres of `count` pixels in [-1, 1], with `trailing` axes of size 1 after their own.
Value PixelCentres(OnnxNode& n, int64_t count, int trailing) {
  const auto size = static_cast<double>(count);
  const Scale place = n.Get("align_corners", false) ? Scale{count > 1 ? 2 / (size - 1) : 0, -1}
                                                    : Scale{2 / size, 1 / size - 1};
  return n.As(n.dtype(), n(place, n.As(DType::kF64, n.Iota(count, trailing))));
}

Value ConvertAffineGrid(OnnxNode& n) {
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
      {"BlackmanWindow", [](OnnxNode& n) { return CosineWindow(n, 0.42, 0.5, 0.08); }},
      {"HammingWindow", [](OnnxNode& n) { return CosineWindow(n, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](OnnxNode& n) { return CosineWindow(n, 0.5, 0.5, 0); }},
      {"RandomNormal", ConvertRandom<RandomNormalLike>},
      {"RandomNormalLike", ConvertRandom<RandomNormalLike>},
      {"RandomUniform", ConvertRandom<RandomUniformLike>},
      {"RandomUniformLike", ConvertRandom<RandomUniformLike>},
  };
}

}  // namespace oarlock::internal
