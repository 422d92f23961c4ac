// Converts the ops of the domain com.microsoft that ONNX Runtime's quantiser writes. Their
// definitions are in that project's ContribOperators.md. No schema has checked these nodes.

#include <algorithm>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/converters/quantized.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

int WeightBitsOf(const ImportedNode& n) {
  const auto bits = n.Get<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    Fail(ErrorCode::kUnsupported, "weights of ", bits, " bits");
  return static_cast<int>(bits);
}

int64_t BlockSizeOf(const ImportedNode& n, int64_t fallback) {
  const auto size = n.Get("block_size", fallback);
  OARLOCK_ENFORCE(size >= 16 && size <= 1 << 30 && (size & (size - 1)) == 0,
                  "block_size must be a power of 2, and at least 16, not ", size);
  return size;
}

// Reshapes an input, which older files store flat.
Value AsMatrix(ImportedNode& n, size_t input, std::string_view what, const Dims& dims) {
  OARLOCK_ENFORCE(NumElements(n.dims(input)) == NumElements(dims), "the attributes need ", what,
                  " of shape ", dims, ", but the model has ", n.dims(input));
  return n.Reshaped(n.in(input), dims);
}

Value ConvertMatMulNBits(ImportedNode& n) {
  const int bits = WeightBitsOf(n);
  const int64_t block_size = BlockSizeOf(n, 0);
  const auto depth = n.Get<int64_t>("K", -1);
  const auto columns = n.Get<int64_t>("N", -1);
  OARLOCK_ENFORCE(depth == n.dim(0, -1), "K is ", depth, ", but A has ", n.dim(0, -1), " columns");
  OARLOCK_ENFORCE(columns >= 0, "N is missing or negative");
  OARLOCK_ENFORCE(n.dtype(1) == DType::kU8, "B must be u8, not ", n.dtype(1));
  const auto with_bias = [&](Value y) {
    return n.has(5) ? n(Add{}, y, AsMatrix(n, 5, "a bias", {columns})) : y;
  };
  const int64_t blocks = (depth + block_size - 1) / block_size;
  // Weights with a 0 in place of one of their dims stand for a projection that is left out.
  if (n.dims(1).Contains(0)) {
    const Dims full = {columns, blocks, block_size * bits / 8};
    OARLOCK_ENFORCE(
        std::ranges::equal(n.dims(1), full,
                           [](int64_t dim, int64_t all) { return dim == 0 || dim == all; }),
        "the attributes need packed weights of shape ", full, ", but the model has ", n.dims(1));
    return with_bias(n.Full(n.dtype(), Concatenate(n.dims().Slice(0, n.rank() - 1), {columns}), 0));
  }
  Value weights = AsMatrix(n, 1, "packed weights", {columns, blocks * (block_size * bits / 8)});
  if (bits == 2) weights = Unpacked(n, weights, bits);
  Value zero_points = n.Reshaped(n.Scalar(DType::kU8, 1 << (bits - 1)), {1, 1});
  if (n.has(3) && n.dtype(3) == DType::kU8) {
    const Value packed = AsMatrix(n, 3, "packed zero points", {columns, (blocks * bits + 7) / 8});
    zero_points = n.Sliced(Unpacked(n, packed, bits), 1, 0, blocks);
  } else if (n.has(3)) {
    zero_points = AsMatrix(n, 3, "zero points", {columns, blocks});
  }
  PackedMatmul op{.bits = bits == 4 ? 4 : 8, .block_size = block_size, .transposed = true};
  // The level is the least accuracy that the model accepts, and only the lowest saves any time.
  op.rounds_input = n.Get<int64_t>("accuracy_level") == 4 && op.CanRoundInput();
  return with_bias(
      n(op, n.in(0), weights, AsMatrix(n, 2, "scales", {columns, blocks}), zero_points));
}

Value ConvertGatherBlockQuantized(ImportedNode& n) {
  const int gather_axis = NormalizeAxis(n.Get<int64_t>("gather_axis"), n.rank());
  const int axis = NormalizeAxis(n.Get<int64_t>("quantize_axis", 1), n.rank());
  // Data of a 4-bit type is as the reader gives it. In u8 data, the node itself says the bits.
  const bool is_paired = n.def().has_paired_weights;
  const bool is_typed = is_paired || IsStorageInteger(n.dtype());
  if (is_typed && !is_paired) n.Replace(0, AsBytes(n, 0));
  const int bits = is_typed ? (is_paired ? 4 : 8) : WeightBitsOf(n);
  OARLOCK_ENFORCE(is_typed || n.dtype() == DType::kU8, "the data must be u8, int4 or uint4");
  const Dims scales = n.dims(2);
  Value zero_points =
      n.Reshaped(n.Like(n.in(0), is_typed ? 0 : 1 << (bits - 1)), Dims::Filled(n.rank(), 1));
  if (n.has(3)) {
    OARLOCK_ENFORCE(n.rank(3) == n.rank() && scales.size() == n.rank(),
                    "the scales and the zero points must have the rank of the data");
    zero_points =
        is_typed ? AsBytes(n, 3) : n.Sliced(Unpacked(n, n.in(3), bits), -1, 0, scales.back());
  }
  const Value table =
      n(DequantizeBlocks{axis, BlockSizeOf(n, 128), bits == 4 ? 4 : 8},
        bits == 2 ? Unpacked(n, n.in(0), bits) : n.in(0), n.As(DType::kF32, n.in(2)), zero_points);

  // An index that is out of range gives zeros.
  const auto size = static_cast<double>(n.type(table).dims[gather_axis]);
  const Value indices = n.As(DType::kI64, n.in(1));
  const Value outside = n(BitwiseOr{}, n(Less{}, indices, n.Like(indices, -size)),
                          n(Greater{}, indices, n.Like(indices, size - 1)));
  const Value rows = n(Gather{gather_axis}, table, ZeroMasked(n, outside, indices));
  const Dims trailing = Dims::Filled(n.rank() - 1 - gather_axis, 1);
  return n.As(n.dtype(2),
              ZeroMasked(n, n.Reshaped(outside, Concatenate(n.dims(1), trailing)), rows));
}

Value ConvertDynamicQuantizeMatMul(ImportedNode& n) {
  const std::vector<Value> a = n.builder().AddMany(DynamicQuantize{}, {n.in(0)});
  return ScaledSums(n, IntegerMatmul(n, a[0], n.in(1), a[2], IfGiven(n, 3)), a[1], n.in(2), 4);
}

Value ConvertMatMulIntegerToFloat(ImportedNode& n) {
  const Value sums = IntegerMatmul(n, n.in(0), n.in(1), IfGiven(n, 4), IfGiven(n, 5));
  return ScaledSums(n, sums, n.in(2), n.in(3), 6);
}

// Quantizes a result with input number `scale` and the one after it. Without a zero point, the
// result has the dtype of input `like`.
Value Requantized(ImportedNode& n, Value y, size_t scale, size_t like = 0) {
  return n(Quantize{.dtype = n.dtype(like)}, WithScaleAndZero(n, y, scale));
}

Value ConvertQGemm(ImportedNode& n) {
  OARLOCK_ENFORCE(n.rank(0) == 2 && n.rank(3) == 2, "A and B must be matrices");
  const Matmul matmul{n.Get("transA", 0) != 0, n.Get("transB", 0) != 0};
  Value y = n(matmul, Dequantized(n, 0), Dequantized(n, 3, matmul.transpose_y ? 0 : 1));
  if (n.has(6)) y = n(Add{}, y, n(Mul{}, n.As(DType::kF32, n.in(6)), n(Mul{}, n.in(1), n.in(4))));
  y = Times(n, y, n.Get("alpha", 1.0));
  return n.has(7) ? Requantized(n, y, 7) : y;
}

template <class T>
Value ConvertQLinearBinary(ImportedNode& n) {
  return Requantized(n, n(T{}, Dequantized(n, 0), Dequantized(n, 3)), 6);
}

Value ConvertQLinearSigmoid(ImportedNode& n) {
  return Requantized(n, n(Sigmoid{}, Dequantized(n, 0)), 3);
}

Value ConvertQLinearLeakyRelu(ImportedNode& n) {
  return Requantized(n, n(LeakyRelu{n.Get("alpha", 0.01)}, Dequantized(n, 0)), 3);
}

Value QLinearPool(ImportedNode& n, const Op& pool) {
  const bool last = n.Get("channels_last", 0) != 0;
  return Requantized(n, n(last ? pool.With({{"data_format", "NHWC"}}) : pool, Dequantized(n, 0)),
                     3);
}

Value ConvertQLinearAveragePool(ImportedNode& n) {
  return QLinearPool(n, WithWindow(n, AvgPool{}));
}
Value ConvertQLinearGlobalAveragePool(ImportedNode& n) { return QLinearPool(n, GlobalAvgPool{}); }

Value ConvertQLinearReduceMean(ImportedNode& n) {
  const ReduceMean mean{n.Get<Dims>("axes"), n.Get("keepdims", 1) != 0};
  return Requantized(n, n(mean, Dequantized(n, 0)), 3);
}

// The attribute "opset" is that of the Softmax which the node replaces.
Value ConvertQLinearSoftmax(ImportedNode& n) {
  const int axis = n.Axis(-1);
  const Value x = Dequantized(n, 0);
  const bool flattens = n.Get<int64_t>("opset", 13) < 13;
  return Requantized(
      n, flattens ? n.Reshaped(n(Softmax{-1}, n(Flatten{axis}, x)), n.dims()) : n(Softmax{axis}, x),
      3);
}

Value ConvertQLinearConcat(ImportedNode& n) {
  OARLOCK_ENFORCE(n.num_inputs() % 3 == 2, "each part needs a scale and a zero point");
  std::vector<Value> parts;
  for (size_t input = 2; input < n.num_inputs(); input += 3) parts.push_back(Dequantized(n, input));
  return Requantized(n, n(Concat{n.Get("axis", 0)}, parts), 0, 2);
}

Value ConvertQLinearWhere(ImportedNode& n) {
  return Requantized(n, n(Where{}, n.in(0), Dequantized(n, 1), Dequantized(n, 4)), 7, 1);
}

// The weights come transposed, with a scale and a zero point for each direction, or for each
// direction and column. The cell runs in f32, which rounds less than quantizing its input at every
// step.
Value ConvertDynamicQuantizeLstm(ImportedNode& n) {
  for (const size_t input : {1, 2}) {
    OARLOCK_ENFORCE(n.rank(input) == 3, "the weights must have rank 3");
    const auto parameters = [&](size_t i) { return n(Reshape{{n.dim(input, 0), 1, -1}}, n.in(i)); };
    const Value weights =
        n(DequantizeBlocks{}, n.in(input), parameters(6 + 2 * input), parameters(7 + 2 * input));
    n.Replace(input, n(Transpose{{0, 2, 1}}, weights));
  }
  return FindConverter("LSTM")(n);
}

}  // namespace

Converters MicrosoftQuantizedConverters() {
  return {
      {"com.microsoft.DequantizeLinear", ConvertDequantize},
      {"com.microsoft.DynamicQuantizeLSTM", ConvertDynamicQuantizeLstm},
      {"com.microsoft.DynamicQuantizeMatMul", ConvertDynamicQuantizeMatMul},
      {"com.microsoft.GatherBlockQuantized", ConvertGatherBlockQuantized},
      {"com.microsoft.MatMulIntegerToFloat", ConvertMatMulIntegerToFloat},
      {"com.microsoft.MatMulNBits", InF32<ConvertMatMulNBits>},
      {"com.microsoft.NhwcMaxPool",
       [](ImportedNode& n) {
         return n(WithWindow(n, MaxPool{.data_format = DataFormat::kNHWC}), n.in(0));
       }},
      {"com.microsoft.QGemm", ConvertQGemm},
      {"com.microsoft.QLinearAdd", ConvertQLinearBinary<Add>},
      {"com.microsoft.QLinearAveragePool", ConvertQLinearAveragePool},
      {"com.microsoft.QLinearConcat", ConvertQLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", ConvertQLinearGlobalAveragePool},
      {"com.microsoft.QLinearLeakyRelu", ConvertQLinearLeakyRelu},
      {"com.microsoft.QLinearMul", ConvertQLinearBinary<Mul>},
      {"com.microsoft.QLinearReduceMean", ConvertQLinearReduceMean},
      {"com.microsoft.QLinearSigmoid", ConvertQLinearSigmoid},
      {"com.microsoft.QLinearSoftmax", ConvertQLinearSoftmax},
      {"com.microsoft.QLinearWhere", ConvertQLinearWhere},
      {"com.microsoft.QuantizeLinear", ConvertQuantize},
  };
}

}  // namespace oarlock::internal
