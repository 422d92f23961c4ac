// Converts the quantized ops. Most become a dequantize, a float op and a quantize, which the int8
// patterns fuse again.

#include <algorithm>
#include <array>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Returns the operands of a Quantize or a Dequantize: x, the node's input number `scale`, and the
// zero point in the input after that, if it was given.
std::vector<Value> WithScaleAndZero(OnnxNode& n, Value x, size_t scale) {
  std::vector<Value> operands = {x, n.As(DType::kF32, n.in(scale))};
  if (n.has(scale + 1)) operands.push_back(n.in(scale + 1));
  return operands;
}

// For blocked quantization, expands an input with a scale or a zero point for each block to f32
// with one for each element.
Value ExpandBlocks(OnnxNode& n, size_t input) {
  const int axis = n.Axis(1);
  const Value block = n.Scalar(DType::kI64, n.Get<double>("block_size"));
  return n(Gather{axis}, n.As(DType::kF32, n.in(input)), n(Div{}, n.Iota(n.dims()[axis]), block));
}

DType OutputDType(const OnnxNode& n, DType fallback) {
  const auto code = n.Get<int64_t>("output_dtype");
  return code == 0 ? fallback : DTypeOfOnnx(code);
}

Value ConvertQuantize(OnnxNode& n) {
  const DType dtype = n.has(2) ? n.dtype(2) : OutputDType(n, DType::kU8);
  const Value x = n.As(DType::kF32, n.in(0));
  if (n.Get("block_size", 0) == 0)
    return n(Quantize{n.Get("axis", 1), dtype}, WithScaleAndZero(n, x, 1));
  const Value steps = n(Round{}, n(Div{}, x, ExpandBlocks(n, 1)));
  return n.As(dtype, n.has(2) ? n(Add{}, steps, ExpandBlocks(n, 2)) : steps);
}

Value ConvertDequantize(OnnxNode& n) {
  const DType dtype = OutputDType(n, n.dtype(1));
  if (n.Get("block_size", 0) == 0)
    return n.As(dtype, n(Dequantize{n.Get("axis", 1)}, WithScaleAndZero(n, n.in(0), 1)));
  const Value x = n.As(DType::kF32, n.in(0));
  return n.As(dtype, n(Mul{}, n.has(2) ? n(Sub{}, x, ExpandBlocks(n, 2)) : x, ExpandBlocks(n, 1)));
}

// Dequantizes an input whose scale and zero point are the two inputs after it.
Value Dequantized(OnnxNode& n, size_t input, int axis) {
  return n(Dequantize{axis}, WithScaleAndZero(n, n.in(input), input + 1));
}

// Inputs 0 to 2 are x with its scale and zero point, and 3 to 5 the same for the weights. Inputs 6
// and 7 are the result's scale and zero point, and 8 is the bias.
Value ConvertQLinearConv(OnnxNode& n) {
  std::vector<Value> operands = {Dequantized(n, 0, 1), Dequantized(n, 3, 0)};
  if (n.has(8)) operands.push_back(n(Dequantize{0}, n.in(8), n(Mul{}, n.in(1), n.in(4))));
  return n(Quantize{}, WithScaleAndZero(n, n(WithWindow(n, Conv{}), operands), 6));
}

// Returns whether Quantize and Dequantize accept input number `scale` and its zero point for x.
// They do not accept one that varies along several axes, such as a scale for each row of each
// matrix.
bool FitsOneAxis(const OnnxNode& n, Value x, size_t scale) {
  return std::ranges::all_of(std::array{scale, scale + 1}, [&](size_t input) {
    const int64_t count = NumElements(n.dims(input));
    return n.rank(input) <= 1 || count == 1 ||
           (n.rank(input) == n.type(x).rank() && n.dims(input).Contains(count));
  });
}

Value ConvertQLinearMatMul(OnnxNode& n) {
  const auto real = [&](size_t input) { return n.As(DType::kF32, n.in(input)); };
  const auto operand = [&](size_t input, int axis) {
    if (FitsOneAxis(n, n.in(input), input + 1)) return Dequantized(n, input, axis);
    return n(Mul{}, n(Sub{}, real(input), real(input + 2)), real(input + 1));
  };
  const Value a = operand(0, -2);
  const Value y = n(Matmul{}, a, operand(3, -1));
  if (FitsOneAxis(n, y, 6)) return n(Quantize{-2}, WithScaleAndZero(n, y, 6));
  return n.As(n.dtype(7), n(Add{}, n(Round{}, n(Div{}, y, real(6))), real(7)));
}

Value ConvertDynamicQuantize(OnnxNode& n) {
  const Value x = n.in(0);
  const Value zero = n.Like(x, 0);
  const Value low = n(Min{}, n(ReduceMin{}, x), zero);
  const Value range = n(Sub{}, n(Max{}, n(ReduceMax{}, x), zero), low);
  const Value scale =
      n(Where{}, n(Equal{}, range, zero), n.Like(x, 1), n(Div{}, range, n.Like(x, 255)));
  const Value zero_point = n.As(DType::kU8, n(Round{}, n(Div{}, n(Sub{}, zero, low), scale)));
  n.Set(1, scale);
  n.Set(2, zero_point);
  return n(Quantize{}, x, scale, zero_point);
}

// Returns an 8-bit input, as `dtype`, minus its zero point, which comes two inputs later. A vector
// of zero points runs along the axis that has `trailing` axes after it.
Value SubtractZeroPoint(OnnxNode& n, size_t input, DType dtype, int trailing) {
  OARLOCK_ENFORCE(Is8Bit(n.dtype(input)), "input ", input, " must be u8 or i8");
  const Value x = n.As(dtype, n.in(input));
  if (!n.has(input + 2)) return x;
  const Value zero = n.As(dtype, n.in(input + 2));
  const bool vector = n.rank(input + 2) == 1 && n.dim(input + 2, 0) != 1;
  return n(Sub{}, x,
           vector ? n(Reshape{Concatenate({-1}, Dims::Filled(trailing, 1))}, zero) : zero);
}

// The convolution runs in f64, which holds its integer sums exactly.
Value ConvertConvInteger(OnnxNode& n) {
  return n.As(DType::kI32, n(WithWindow(n, Conv{}), SubtractZeroPoint(n, 0, DType::kF64, 0),
                             SubtractZeroPoint(n, 1, DType::kF64, n.rank(1) - 1)));
}

// An f32 matmul is much faster than an i32 one, and is exact for sums of 256 products of up to 255
// * 255. So longer sums are split into parts of that depth, which are added in i32.
Value ConvertMatMulInteger(OnnxNode& n) {
  constexpr int64_t kExactDepth = 256;
  const Value a = SubtractZeroPoint(n, 0, DType::kF32, 1);
  const Value b = SubtractZeroPoint(n, 1, DType::kF32, 0);
  const int64_t depth = n.dim(0, -1);
  const int rows = std::max(n.rank(1) - 2, 0);
  if (NumElements(n.dims()) == 0 || depth <= kExactDepth || depth != n.dim(1, rows))
    return n.As(DType::kI32, n(Matmul{}, a, b));
  std::optional<Value> sum;
  for (int64_t k = 0; k < depth; k += kExactDepth) {
    const Value part = n.As(DType::kI32, n(Matmul{}, n.Sliced(a, -1, k, k + kExactDepth),
                                           n.Sliced(b, rows, k, k + kExactDepth)));
    sum = sum ? n(Add{}, *sum, part) : part;
  }
  return *sum;
}

}  // namespace

Converters QuantizedConverters() {
  return {
      {"ConvInteger", ConvertConvInteger},
      {"DequantizeLinear", ConvertDequantize},
      {"DynamicQuantizeLinear", ConvertDynamicQuantize},
      {"MatMulInteger", ConvertMatMulInteger},
      {"QLinearConv", ConvertQLinearConv},
      {"QLinearMatMul", ConvertQLinearMatMul},
      {"QuantizeLinear", ConvertQuantize},
  };
}

}  // namespace oarlock::internal
