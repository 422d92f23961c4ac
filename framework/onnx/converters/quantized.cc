// The quantised ops. Most become dequantize, a float op and quantize, which the int8 patterns fuse.
#include <algorithm>
#include <array>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

// The value at `x`, with the scale at `scale` and the zero point that follows it.
std::vector<Value> Operands(N& n, Value x, size_t scale) {
  std::vector<Value> operands = {x, n.As(DType::kF32, n.in(scale))};
  if (n.has(scale + 1)) operands.push_back(n.in(scale + 1));
  return operands;
}

// A scale or a zero point for each block, as f32 for each element.
Value Unblocked(N& n, size_t input) {
  const int axis = n.Axis(1);
  const Value block = n.Scalar(DType::kI64, n.Get<double>("block_size"));
  return n(Gather{axis}, n.As(DType::kF32, n.in(input)), n(Div{}, n.Iota(n.dims()[axis]), block));
}

DType OutputDType(const N& n, DType fallback) {
  const auto code = n.Get<int64_t>("output_dtype");
  return code == 0 ? fallback : DTypeOfOnnx(code);
}

Value ConvertQuantize(N& n) {
  const DType dtype = n.has(2) ? n.dtype(2) : OutputDType(n, DType::kU8);
  const Value x = n.As(DType::kF32, n.in(0));
  if (n.Get("block_size", 0) == 0) return n(Quantize{n.Get("axis", 1), dtype}, Operands(n, x, 1));
  const Value steps = n(Round{}, n(Div{}, x, Unblocked(n, 1)));
  return n.As(dtype, n.has(2) ? n(Add{}, steps, Unblocked(n, 2)) : steps);
}

Value ConvertDequantize(N& n) {
  const DType dtype = OutputDType(n, n.dtype(1));
  if (n.Get("block_size", 0) == 0)
    return n.As(dtype, n(Dequantize{n.Get("axis", 1)}, Operands(n, n.in(0), 1)));
  const Value x = n.As(DType::kF32, n.in(0));
  return n.As(dtype, n(Mul{}, n.has(2) ? n(Sub{}, x, Unblocked(n, 2)) : x, Unblocked(n, 1)));
}

Value Dequantized(N& n, size_t input, int axis) {
  return n(Dequantize{axis}, Operands(n, n.in(input), input + 1));
}

Value ConvertQLinearConv(N& n) {
  std::vector<Value> operands = {Dequantized(n, 0, 1), Dequantized(n, 3, 0)};
  if (n.has(8)) operands.push_back(n(Dequantize{0}, n.in(8), n(Mul{}, n.in(1), n.in(4))));
  return n(Quantize{}, Operands(n, n(WithWindow(n, Conv{}), operands), 6));
}

// Whether `quantize` or `dequantize` takes the scale at `scale` and its zero point for x. They do
// not take one that varies along several axes, as one for each row of each matrix does.
bool FitsOneAxis(const N& n, Value x, size_t scale) {
  return std::ranges::all_of(std::array{scale, scale + 1}, [&](size_t input) {
    const int64_t count = NumElements(n.dims(input));
    return n.rank(input) <= 1 || count == 1 ||
           (n.rank(input) == n.type(x).rank() && n.dims(input).Contains(count));
  });
}

Value ConvertQLinearMatMul(N& n) {
  const auto real = [&](size_t input) { return n.As(DType::kF32, n.in(input)); };
  const auto operand = [&](size_t input, int axis) {
    if (FitsOneAxis(n, n.in(input), input + 1)) return Dequantized(n, input, axis);
    return n(Mul{}, n(Sub{}, real(input), real(input + 2)), real(input + 1));
  };
  const Value a = operand(0, -2);
  const Value y = n(Matmul{}, a, operand(3, -1));
  if (FitsOneAxis(n, y, 6)) return n(Quantize{-2}, Operands(n, y, 6));
  return n.As(n.dtype(7), n(Add{}, n(Round{}, n(Div{}, y, real(6))), real(7)));
}

Value ConvertDynamicQuantize(N& n) {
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

// An input less its zero point. A vector of those is followed by `trailing` axes of the input.
Value Centred(N& n, size_t input, DType dtype, int trailing) {
  OARLOCK_ENFORCE(Is8Bit(n.dtype(input)), "input ", input, " must be u8 or i8");
  const Value x = n.As(dtype, n.in(input));
  if (!n.has(input + 2)) return x;
  const Value zero = n.As(dtype, n.in(input + 2));
  const bool vector = n.rank(input + 2) == 1 && n.dim(input + 2, 0) != 1;
  return n(Sub{}, x,
           vector ? n(Reshape{Concatenate({-1}, Dims::Filled(trailing, 1))}, zero) : zero);
}

Value ConvertConvInteger(N& n) {
  return n.As(DType::kI32, n(WithWindow(n, Conv{}), Centred(n, 0, DType::kF64, 0),
                             Centred(n, 1, DType::kF64, n.rank(1) - 1)));
}

// f32 is exact for this many products of up to 255 * 255, and much faster than i32.
Value ConvertMatMulInteger(N& n) {
  constexpr int64_t kExactDepth = 256;
  const Value a = Centred(n, 0, DType::kF32, 1);
  const Value b = Centred(n, 1, DType::kF32, 0);
  const int64_t depth = n.dim(0, -1);
  const int rows = std::max(n.rank(1) - 2, 0);
  if (NumElements(n.dims()) == 0 || depth <= kExactDepth || depth != n.dim(1, rows))
    return n.As(DType::kI32, n(Matmul{}, a, b));
  std::optional<Value> sum;
  for (int64_t k = 0; k < depth; k += kExactDepth) {
    const Value part = n.As(DType::kI32, n(Matmul{}, n.Part(a, -1, k, k + kExactDepth),
                                           n.Part(b, rows, k, k + kExactDepth)));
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
