// Implements the lowering and type inference of the ops that quantize and dequantize.

#include "oarlock/framework/ops/quantized/quantize.h"

#include <algorithm>

#include "oarlock/framework/ops/building.h"

namespace oarlock {
namespace {

// Reshapes the scale and the zero point to the rank of x, and applies the op `aligned`. A missing
// zero point becomes a 0 of the dtype `integer`. Returns nothing if the op has that form already.
std::optional<Value> AlignQuantizationOperands(const Op& aligned, int axis, DType integer,
                                               LowerBuilder& b) {
  const Inputs& in = b.inputs();
  const int rank = in[0].rank();
  if (in.size() == 3 && in[1].rank() == rank && in[2].rank() == rank) return std::nullopt;
  std::vector<Value> operands = {b.in(0)};
  for (int i = 1; i < in.size(); ++i) {
    Dims dims = Dims::Filled(rank, 1);
    if (in[i].rank() == rank) {
      dims = in[i].dims;
    } else if (NumElements(in[i].dims) != 1) {
      OARLOCK_ENFORCE(in[i].rank() == 1, "a scale or a zero point must be a scalar or a vector");
      dims[NormalizeAxis(axis, rank)] = in[i].dims[0];
    }
    operands.push_back(internal::ReshapeTo(b, b.in(i), dims));
  }
  if (in.size() == 2) operands.push_back(b.Constant(internal::ScalarTensor(integer, 0, rank)));
  return b.Add(aligned, operands);
}

void CheckQuantizationOperands(const Inputs& in, DType real) {
  if (real != DType::kF32 || in[1].dtype != DType::kF32)
    Fail(ErrorCode::kUnsupported, "only f32 values and scales are quantised");
  internal::QuantizationAxis(in[0].dims, in[1].dims, in[2].dims);
}

}  // namespace

int internal::QuantizationAxis(const Dims& x, const Dims& scale, const Dims& zero_point) {
  int found = -1;
  for (const Dims* dims : {&scale, &zero_point}) {
    for (int axis = 0; axis < x.size(); ++axis) {
      if ((*dims)[axis] == 1) continue;
      OARLOCK_ENFORCE(
          (*dims)[axis] == x[axis] && (found < 0 || found == axis),
          "the scale and the zero point must have one element, or one for each index of an axis");
      found = axis;
    }
  }
  return found;
}

std::optional<Value> Quantize::Lower(LowerBuilder& b) const {
  return AlignQuantizationOperands(Quantize{}, axis, dtype, b);
}

std::optional<Value> Dequantize::Lower(LowerBuilder& b) const {
  return AlignQuantizationOperands(Dequantize{}, axis, b.inputs()[0].dtype, b);
}

TensorType Quantize::Infer(const Inputs& in) {
  CheckQuantizationOperands(in, in[0].dtype);
  const DType integer = in[2].dtype;
  OARLOCK_ENFORCE(integer >= DType::kI8 && integer <= DType::kU16,
                  "the result must be an integer of 8 or 16 bits, not ", integer);
  return {integer, in[0].dims};
}

TensorType Dequantize::Infer(const Inputs& in) {
  CheckQuantizationOperands(in, DType::kF32);
  internal::RequireSameDType(in[0], in[2]);
  return {DType::kF32, in[0].dims};
}

std::vector<TensorType> DynamicQuantize::Infer(const Inputs& in) {
  if (in[0].dtype != DType::kF32) Fail(ErrorCode::kUnsupported, "only f32 values are quantised");
  return {{DType::kU8, in[0].dims}, {DType::kF32, {}}, {DType::kU8, {}}};
}

void internal::CheckBlockParameters(DType dtype, const Dims& blocks, const TensorType& scales,
                                    const TensorType& zero_points) {
  OARLOCK_ENFORCE(scales.dtype == DType::kF32, "the scales must be f32, not ", scales.dtype);
  OARLOCK_ENFORCE(zero_points.dtype == dtype || zero_points.dtype == DType::kF32,
                  "the zero points must be ", dtype, " or f32, not ", zero_points.dtype);
  for (const Dims* dims : {&scales.dims, &zero_points.dims}) {
    OARLOCK_ENFORCE(std::ranges::equal(*dims, blocks,
                                       [](int64_t dim, int64_t n) { return dim == n || dim == 1; }),
                    "the blocks need scales and zero points of shape ", blocks, ", not ", *dims);
  }
}

TensorType internal::DequantizeBlocks::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(bits == 4 || bits == 8, "bits must be 4 or 8, not ", bits);
  OARLOCK_ENFORCE(Is8Bit(in[0].dtype), "x must be u8 or i8, not ", in[0].dtype);
  OARLOCK_ENFORCE(block_size > 0, "block_size must be positive, not ", block_size);
  const int along = NormalizeAxis(axis, in[0].rank());
  Dims dims = in[0].dims;
  dims[dims.size() - 1] *= 8 / bits;
  Dims blocks = dims;
  blocks[along] = dims[along] == 0 ? 0 : (dims[along] - 1) / block_size + 1;
  CheckBlockParameters(in[0].dtype, blocks, in[1], in[2]);
  return {DType::kF32, dims};
}

}  // namespace oarlock
