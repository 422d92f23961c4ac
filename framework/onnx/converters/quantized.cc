// Converts the quantized ops. Most become a dequantize, a float op and a quantize, which the int8
// patterns fuse again.

#include "oarlock/framework/onnx/converters/quantized.h"

#include <algorithm>
#include <array>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// For blocked quantization, expands an input with a scale or a zero point for each block to f32
// with one for each element.
Value ExpandBlocks(ImportedNode& n, size_t input) {
  const int axis = n.Axis(1);
  const Value block = n.Scalar(DType::kI64, n.Get<double>("block_size"));
  return n(Gather{axis}, n.As(DType::kF32, n.in(input)), n(Div{}, n.Iota(n.dims()[axis]), block));
}

// Inputs 0 to 2 are x with its scale and zero point, and 3 to 5 the same for the weights. Inputs 6
// and 7 are the result's scale and zero point, and 8 is the bias.
Value ConvertQLinearConv(ImportedNode& n) {
  std::vector<Value> operands = {Dequantized(n, 0, 1), Dequantized(n, 3, 0)};
  if (n.has(8)) operands.push_back(n(Dequantize{0}, n.in(8), n(Mul{}, n.in(1), n.in(4))));
  // Only ONNX Runtime's form of the op has this attribute.
  const Op conv = WithWindow(
      n,
      Conv{.data_format = n.Get("channels_last", false) ? DataFormat::kNHWC : DataFormat::kNCHW});
  return n(Quantize{}, WithScaleAndZero(n, n(conv, operands), 6));
}

// Returns whether Quantize and Dequantize accept input number `scale` and its zero point for x.
// They do not accept one that varies along several axes, such as a scale for each row of each
// matrix.
bool FitsOneAxis(const ImportedNode& n, Value x, size_t scale) {
  return std::ranges::all_of(std::array{scale, scale + 1}, [&](size_t input) {
    const int64_t count = NumElements(n.dims(input));
    return n.rank(input) <= 1 || count == 1 ||
           (n.rank(input) == n.type(x).rank() && n.dims(input).Contains(count));
  });
}

Value ConvertQLinearMatMul(ImportedNode& n) {
  const auto real = [&](size_t input) { return n.As(DType::kF32, n.in(input)); };
  const auto operand = [&](size_t input, int axis) {
    if (!IsStorageFloat(n.dtype(input)) && FitsOneAxis(n, n.in(input), input + 1))
      return Dequantized(n, input, axis);
    return n(Mul{}, n(Sub{}, real(input), real(input + 2)), real(input + 1));
  };
  const Value a = operand(0, -2);
  const Value y = n(Matmul{}, a, operand(3, -1));
  if (IsStorageFloat(n.dtype(7))) return n.As(n.dtype(7), n(Add{}, n(Div{}, y, real(6)), real(7)));
  if (FitsOneAxis(n, y, 6)) return n(Quantize{-2}, WithScaleAndZero(n, y, 6));
  return n.As(n.dtype(7), n(Add{}, n(Round{}, n(Div{}, y, real(6))), real(7)));
}

Value ConvertDynamicQuantize(ImportedNode& n) {
  return n.SetAll(n.builder().AddMany(DynamicQuantize{}, {n.in(0)}));
}

Value ZeroPointOr0(ImportedNode& n, std::optional<Value> zero_point, Value x) {
  return zero_point ? *zero_point : n.Like(x, 0);
}

Value ConvertConvInteger(ImportedNode& n) {
  OARLOCK_ENFORCE(!n.has(3) || NumElements(n.dims(3)) == 1 || n.dims(3) == Dims{n.dim(1, 0)},
                  "the weights need one zero point, or one for each output channel");
  return n(Integer<Conv>{WithWindow(n, Conv{}).As<Conv>()}, n.in(0), n.in(1),
           ZeroPointOr0(n, IfGiven(n, 2), n.in(0)), ZeroPointOr0(n, IfGiven(n, 3), n.in(1)));
}

Value ConvertMatMulInteger(ImportedNode& n) {
  return IntegerMatmul(n, n.in(0), n.in(1), IfGiven(n, 2), IfGiven(n, 3));
}

// Returns x minus its zero point in i32. A vector of zero points runs along the axis that has
// `trailing` axes after it.
Value SubtractZeroPoint(ImportedNode& n, Value x, Value zero_point, int trailing) {
  const Value zero = n.As(DType::kI32, zero_point);
  const bool is_vector = n.type(zero).rank() == 1 && n.type(zero).dims[0] != 1;
  return n(Sub{}, n.As(DType::kI32, x),
           is_vector ? n(Reshape{Concatenate({-1}, Dims::Filled(trailing, 1))}, zero) : zero);
}

// Returns the scales or the zero points of a QuantizeLinear or a DequantizeLinear at the rank of
// its data.
Value AtRankOfData(ImportedNode& n, Value parameters) {
  const Dims& dims = n.type(parameters).dims;
  if (dims.size() == n.rank()) return parameters;
  Dims raised = Dims::Filled(n.rank(), 1);
  if (NumElements(dims) != 1) {
    OARLOCK_ENFORCE(dims.size() == 1, "a scale or a zero point must be a scalar or a vector");
    raised[n.Axis(1)] = dims[0];
  }
  return n.Reshaped(parameters, raised);
}

// Returns the scales or the zero points in f32, so that they broadcast to the data.
Value SpreadOverData(ImportedNode& n, size_t input) {
  return n.Get("block_size", 0) != 0 ? ExpandBlocks(n, input)
                                     : AtRankOfData(n, n.As(DType::kF32, n.in(input)));
}

}  // namespace

std::vector<Value> WithScaleAndZero(ImportedNode& n, Value x, size_t scale) {
  std::vector<Value> operands = {x, n.As(DType::kF32, n.in(scale))};
  if (n.has(scale + 1)) operands.push_back(n.in(scale + 1));
  return operands;
}

Value Dequantized(ImportedNode& n, size_t input, int axis) {
  return n(Dequantize{axis}, WithScaleAndZero(n, n.in(input), input + 1));
}

Value IntegerMatmul(ImportedNode& n, Value a, Value b, std::optional<Value> a_zero,
                    std::optional<Value> b_zero) {
  const TensorType x = n.type(a);
  const TensorType w = n.type(b);
  OARLOCK_ENFORCE(Is8Bit(x.dtype) && Is8Bit(w.dtype), "the operands must be u8 or i8");
  const Value x_zero = ZeroPointOr0(n, a_zero, a);
  const Value w_zero = ZeroPointOr0(n, b_zero, b);
  const Dims zeros = n.type(w_zero).dims;
  const bool is_usual =
      w.rank() >= 2 && w.rank() <= x.rank() && NumElements(n.type(x_zero).dims) == 1 &&
      (NumElements(zeros) == 1 || zeros == Dims{w.dims.back()}) &&
      (w.rank() == 2 || w.dims.Slice(0, w.rank() - 2) == x.dims.Slice(0, x.rank() - 2));
  // Vectors, broadcast batches and zero points for each row are rare, and left to an i32 matmul.
  if (!is_usual)
    return n(Matmul{}, SubtractZeroPoint(n, a, x_zero, 1), SubtractZeroPoint(n, b, w_zero, 0));
  if (w.rank() < x.rank()) b = n(Unsqueeze{Dims::Iota(x.rank() - w.rank())}, b);
  return n(Integer<Matmul>{}, a, b, x_zero, w_zero);
}

Value ScaledSums(ImportedNode& n, Value sums, Value a_scale, Value b_scale, size_t bias) {
  const DType dtype = n.type(b_scale).dtype;
  const Value y = n(Mul{}, n.As(DType::kF32, sums),
                    n(Mul{}, n.As(DType::kF32, a_scale), n.As(DType::kF32, b_scale)));
  return n.As(dtype, n.has(bias) ? n(Add{}, y, n.As(DType::kF32, n.in(bias))) : y);
}

Value Unpacked(ImportedNode& n, Value packed, int bits) {
  if (bits == 8) return packed;
  const TensorType type = n.type(packed);
  const Value bytes = n(Unsqueeze{{type.rank()}}, n.As(DType::kU8, packed));
  std::vector<Value> fields;
  for (int shift = 0; shift < 8; shift += bits) {
    fields.push_back(n(BitwiseAnd{}, n(Div{}, bytes, n.Like(bytes, 1 << shift)),
                       n.Like(bytes, (1 << bits) - 1)));
  }
  Dims dims = type.dims;
  dims[type.rank() - 1] *= 8 / bits;
  const Value values = n.As(type.dtype, n.Reshaped(n(Concat{-1}, fields), dims));
  if (type.dtype == DType::kU8) return values;
  const Value sign = n.Like(values, 1 << (bits - 1));
  return n(Sub{}, n(BitwiseXor{}, values, sign), sign);
}

DType ByteTypeOf(DType dtype) {
  return !IsStorageInteger(dtype) ? dtype : IsUnsigned(dtype) ? DType::kU8 : DType::kI8;
}

Value AsBytes(ImportedNode& n, size_t input) {
  if (input == 0 && n.def().has_paired_weights) return Unpacked(n, n.in(0), 4);
  return n.As(ByteTypeOf(n.dtype(input)), n.in(input));
}

Value ConvertQuantize(ImportedNode& n) {
  const DType dtype = n.has(2) ? n.dtype(2) : DTypeAttribute(n, "output_dtype", DType::kU8);
  const Value x = n.As(DType::kF32, n.in(0));
  const auto shifted = [&](Value steps) {
    return n.has(2) ? n(Add{}, steps, SpreadOverData(n, 2)) : steps;
  };
  if (IsStorageFloat(dtype))
    return n(CastToStorage{dtype, n.Get("saturate", true)},
             shifted(n(Div{}, x, SpreadOverData(n, 1))));

  if (n.has(2)) n.Replace(2, AsBytes(n, 2));
  const Value y =
      n.Get("block_size", 0) == 0
          ? n(Quantize{n.Get("axis", 1), ByteTypeOf(dtype)}, WithScaleAndZero(n, x, 1))
          : n.As(ByteTypeOf(dtype), shifted(n(Round{}, n(Div{}, x, ExpandBlocks(n, 1)))));
  if (!IsStorageInteger(dtype)) return y;
  const int levels = 1 << BitsOf(dtype);
  const int lowest = IsUnsigned(dtype) ? 0 : -levels / 2;
  return n.As(dtype, n(Min{}, n(Max{}, y, n.Like(y, lowest)), n.Like(y, lowest + levels - 1)));
}

Value ConvertDequantize(ImportedNode& n) {
  const DType dtype =
      DTypeAttribute(n, "output_dtype", IsFloat(n.dtype(1)) ? n.dtype(1) : DType::kF32);
  const auto block_size = n.Get<int64_t>("block_size");
  // These pieces take floats and wider integers too, and have a gradient for the scales.
  if (IsStorageFloat(n.dtype()) ||
      (block_size != 0 && (SizeOf(n.dtype()) > 1 || n.builder().differentiated()))) {
    const Value x = n.As(DType::kF32, AsBytes(n, 0));
    n.Replace(0, x);
    return n.As(dtype,
                n(Mul{}, n.has(2) ? n(Sub{}, x, SpreadOverData(n, 2)) : x, SpreadOverData(n, 1)));
  }
  // Only a matrix stays in 4 bits, for a matmul or a gather to read.
  const bool stays_paired = n.def().has_paired_weights && n.rank() == 2;
  std::vector<Value> operands = {stays_paired ? n.in(0) : AsBytes(n, 0),
                                 n.As(DType::kF32, n.in(1))};
  operands.push_back(n.has(2) ? AsBytes(n, 2) : n.Like(operands[0], 0));
  if (block_size == 0 && !stays_paired)
    return n.As(dtype, n(Dequantize{n.Get("axis", 1)}, operands));
  const DequantizeBlocks op{block_size == 0 ? 0 : n.Axis(1), block_size == 0 ? 1 : block_size,
                            stays_paired ? 4 : 8};
  return n.As(dtype,
              n(op, operands[0], AtRankOfData(n, operands[1]), AtRankOfData(n, operands[2])));
}

Converters QuantizedConverters() {
  return {
      {"ConvInteger", ConvertConvInteger},
      {"DequantizeLinear", ConvertDequantize},
      {"DynamicQuantizeLinear", ConvertDynamicQuantize},
      {"MatMulInteger", ConvertMatMulInteger},
      {"QLinearConv", ConvertQLinearConv},
      {"QLinearMatMul", ConvertQLinearMatMul},
      {"QuantizeLinear", ConvertQuantize},
      {"com.microsoft.QLinearConv", ConvertQLinearConv},
  };
}

}  // namespace oarlock::internal
