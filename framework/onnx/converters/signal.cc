// Converts the ops of signal processing: Fourier transforms, windows and the mel filter bank. A
// last axis of 1 holds real numbers, and one of 2 complex ones.

#include <bit>
#include <cmath>
#include <numbers>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/math/linear_algebra.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Returns the window a0 - a1 cos(t) + a2 cos(2 t), where t runs over one period.
Value CosineWindow(ImportedNode& n, double a0, double a1, double a2) {
  const int64_t size = n.Int(0);
  const double period = static_cast<double>(size) - (n.Get("periodic", true) ? 0 : 1);
  const Value turns = n(Div{}, n.As(DType::kF64, n.Iota(size)), n.Scalar(DType::kF64, period));
  const auto cosine = [&](int harmonic) {
    return n(Cos{}, Times(n, turns, 2 * std::numbers::pi * harmonic));
  };
  const Value window = n(Add{}, n(Scale{-a1, a0}, cosine(1)), Times(n, cosine(2), a2));
  return n.As(DTypeAttribute(n, "output_datatype", DType::kF32), window);
}

Value ConvertHammingWindow(ImportedNode& n) {
  if (n.opset() < 29) return CosineWindow(n, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(n, n.Get("alpha", 0.54), n.Get("beta", 0.46), 0);
}

Value AsComplex(ImportedNode& n, Value x) {
  const Dims& dims = n.type(x).dims;
  OARLOCK_ENFORCE(dims.size() >= 2 && (dims.back() == 1 || dims.back() == 2),
                  "the last axis must have 1 or 2 elements");
  return WithLength(n, x, -1, 2);
}

// The spectrum of a real signal is symmetric, so `onesided` gives only its first half.
Value Spectrum(ImportedNode& n, const Fourier& op, Value signal, int64_t length, bool onesided) {
  const Value spectrum = n(op, AsComplex(n, signal));
  return onesided ? n.Sliced(spectrum, -2, 0, length / 2 + 1) : spectrum;
}

// Returns the real signal whose spectrum has this first half.
Value SignalOfHalf(ImportedNode& n, Value half, int64_t length) {
  half = WithLength(n, AsComplex(n, half), -2, length / 2 + 1);
  const Value conjugate =
      n.As(n.dtype(), n.builder().Constant(Tensor::FromVector<float>({2}, {1, -1})));
  const Value mirrored = n(Mul{}, n(Slice{{(length - 1) / 2}, {0}, {-2}, {-1}}, half), conjugate);
  return n.Sliced(n(Fourier{.inverse = true}, n(Concat{-2}, half, mirrored)), -1, 0, 1);
}

Value ConvertDft(ImportedNode& n) {
  const int axis = NormalizeAxis(n.opset() < 20 ? n.Get<int64_t>("axis", 1)
                                 : n.has(2)     ? n.Int(2)
                                                : -2,
                                 n.rank());
  OARLOCK_ENFORCE(axis < n.rank() - 1, "the last axis cannot be transformed");
  const bool inverse = n.Get("inverse", false);
  const bool onesided = n.Get("onesided", false);
  const int64_t given = n.dims()[axis];
  const int64_t length = n.has(1) ? n.Int(1) : inverse && onesided ? 2 * (given - 1) : given;
  OARLOCK_ENFORCE(length > 0, "the length must be positive");
  const Value x = MoveAxis(n, n.in(0), axis, -2);
  if (inverse && onesided) return MoveAxis(n, SignalOfHalf(n, x, length), -2, axis);
  const Value fitted = WithLength(n, x, -2, length);
  return MoveAxis(n,
                  inverse ? n(Fourier{.inverse = true}, AsComplex(n, fitted))
                          : Spectrum(n, {}, fitted, length, onesided),
                  -2, axis);
}

// The inputs are the signal, the step between frames, the window and the length of a frame.
Value ConvertStft(ImportedNode& n) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value signal = n.rank() == 2 ? n(Unsqueeze{{2}}, n.in(0)) : n.in(0);
  OARLOCK_ENFORCE(n.type(signal).rank() == 3, "the signal must have rank 3");
  const int64_t samples = n.dim(0, 1);
  const int64_t step = n.Int(1);
  const int64_t length = n.has(3) ? n.Int(3) : n.has(2) ? n.dim(2, 0) : samples;
  OARLOCK_ENFORCE(step > 0 && length > 0 && length <= samples, "frames of ", length,
                  " with a step of ", step, " do not fit ", samples, " samples");
  OARLOCK_ENFORCE(!n.has(2) || n.dims(2) == Dims{length},
                  "the window must have the length of a frame");
  const Value starts = n(Mul{}, n.Iota((samples - length) / step + 1, 1),
                         n.Scalar(DType::kI64, static_cast<double>(step)));
  Value frames = n(Gather{1}, signal, n(Add{}, starts, n.Iota(length)));
  if (n.has(2)) frames = n(Mul{}, frames, n(Unsqueeze{{1}}, n.in(2)));
  // Exporters write a phase as atan(imaginary / real), plus pi if the imaginary part is positive
  // and otherwise minus pi. For exact zeros that gives NaN, or -pi where PyTorch has pi. Such
  // models work on ONNX Runtime, because its result has no exact zeros unless the length is a power
  // of 2.
  const Fourier transform{.lifts_zeros = !std::has_single_bit<uint64_t>(length)};
  return Spectrum(n, transform, frames, length, n.Get("onesided", true));
}

// Each column is a triangle, whose corners are bins at three neighbouring points on the mel scale.
Value ConvertMelWeightMatrix(ImportedNode& n) {
  const int64_t filters = n.Int(0);
  const int64_t length = n.Int(1);
  const int64_t rate = n.Int(2);
  OARLOCK_ENFORCE(filters >= 0 && filters < kMaxElements && length >= 0 && rate > 0,
                  "a size or the sample rate is out of range");
  // Mels are in proportion to log(1 + hertz / 700).
  const double low = std::log1p(n.Float(3) / 700);
  const double step = (std::log1p(n.Float(4) / 700) - low) / static_cast<double>(filters + 2);
  const Value hertz =
      Times(n, n(Expm1{}, n(Scale{step, low}, n.As(DType::kF64, n.Iota(filters + 2)))), 700);
  const Value corners = n(Floor{}, n(Div{}, Times(n, hertz, static_cast<double>(length) + 1),
                                     n.Like(hertz, static_cast<double>(rate))));
  const Value bins = n.As(DType::kF64, n.Iota(length / 2 + 1, 1));
  const Value centre = n.Sliced(corners, 0, 1, filters + 1);
  const Value foot = n(Where{}, n(Less{}, bins, centre), n.Sliced(corners, 0, 0, filters),
                       n.Sliced(corners, 0, 2, filters + 2));
  // A side without width gives no number at the centre, and infinities beyond it.
  const Value fall = n(Abs{}, n(Div{}, n(Sub{}, bins, centre), n(Sub{}, foot, centre)));
  const Value weights =
      n(Where{}, n(Equal{}, bins, centre), n.Like(fall, 1), n(Relu{}, n(Scale{-1, 1}, fall)));
  return n.As(DTypeAttribute(n, "output_datatype", DType::kF32), weights);
}

}  // namespace

Converters SignalConverters() {
  return {
      {"BlackmanWindow", [](ImportedNode& n) { return CosineWindow(n, 0.42, 0.5, 0.08); }},
      {"DFT", InF32<ConvertDft>},
      {"HammingWindow", ConvertHammingWindow},
      {"HannWindow", [](ImportedNode& n) { return CosineWindow(n, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", ConvertMelWeightMatrix},
      {"STFT", InF32<ConvertStft>},
  };
}

}  // namespace oarlock::internal
