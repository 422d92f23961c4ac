// Implements the checks and type inference of the quantized products.

#include "oarlock/framework/ops/quantized/products.h"

#include "oarlock/framework/ops/quantized/quantize.h"

namespace oarlock::internal {

IntegerOperands::IntegerOperands(const Epilogue& epilogue, int num_inputs) {
  const int base_inputs = num_inputs - CountOperands(epilogue.post_ops);
  OARLOCK_ENFORCE(base_inputs == kWeightZeros + 1 || base_inputs == kWeightZeros + 2,
                  "the inputs do not fit the post-ops");
  if (base_inputs > kWeightZeros + 1) bias = kWeightZeros + 1;
  post_ops = BindPostOps(epilogue.post_ops, base_inputs);
}

TensorType InferInteger(const Op& base, const Epilogue& epilogue, const Inputs& in) {
  const IntegerOperands operands(epilogue, in.size());
  const TensorType& x_zero = in[IntegerOperands::kDataZero];
  const TensorType& weight_zeros = in[IntegerOperands::kWeightZeros];
  OARLOCK_ENFORCE(Is8Bit(in[0].dtype) && Is8Bit(in[1].dtype), "x and the weights must be u8 or i8");
  OARLOCK_ENFORCE(x_zero.dtype == in[0].dtype && weight_zeros.dtype == in[1].dtype,
                  "a zero point must have the dtype of its tensor");
  OARLOCK_ENFORCE(NumElements(x_zero.dims) == 1, "x needs one zero point, not ", x_zero.dims);

  // Without its zero points, the op is an Int8 one.
  Inputs others;
  for (int i = 0; i < in.size(); ++i) {
    if (i == FusedOperands::kWeights) others.Add({DType::kI8, in[i].dims});
    if (i == FusedOperands::kData || i > IntegerOperands::kWeightZeros) others.Add(in[i]);
  }
  const bool gives_sums = epilogue.output_dtype == DType::kI32;
  OARLOCK_ENFORCE(!gives_sums || others.size() + epilogue.post_ops.size() == 2,
                  "an i32 result takes no bias and no post-ops");
  const Dims dims = InferFused(base, gives_sums ? Epilogue{.weight_scales = {1}} : epilogue,
                               /*int8=*/true, others)
                        .dims;
  const bool is_matmul = base.TryAs<Matmul>() != nullptr;
  const int64_t channels = is_matmul ? dims.back() : dims[1];
  const int64_t zeros = NumElements(weight_zeros.dims);
  OARLOCK_ENFORCE(zeros == channels || (zeros > 0 && channels % zeros == 0), zeros,
                  " zero points do not fit ", channels, " output channels");
  const Dims batch = in[1].dims.Slice(0, in[1].rank() - 2);
  OARLOCK_ENFORCE(!is_matmul || AllOnes(batch) || batch == in[0].dims.Slice(0, batch.size()),
                  "the weights must be one matrix, or have the batch dims of x");
  return {epilogue.output_dtype, dims};
}

void PackedMatmul::Attributes(AttributeVisitor& v) {
  v("bits", bits);
  v("block_size", block_size);
  v("transposed", transposed);
  v("rounds_input", rounds_input);
  VisitEpilogue({post_ops}, v);
}

TensorType PackedMatmul::Infer(const Inputs& in) const {
  const TensorType& x = in[FusedOperands::kData];
  const TensorType& weights = in[FusedOperands::kWeights];
  OARLOCK_ENFORCE(bits == 4 || bits == 8 || bits == 16, "bits must be 4, 8 or 16, not ", bits);
  OARLOCK_ENFORCE(in.size() == base_inputs() + CountOperands(post_ops),
                  "the inputs do not fit the bits and the post-ops");
  OARLOCK_ENFORCE(x.dtype == DType::kF32 && x.rank() > 0, "x must be rows of f32");
  OARLOCK_ENFORCE(
      weights.rank() == 2 && (bits == 16 ? IsHalf(weights.dtype) : Is8Bit(weights.dtype)), weights,
      " is no matrix of weights with ", bits, " bits");
  OARLOCK_ENFORCE(block_size >= 0, "block_size is negative");
  OARLOCK_ENFORCE(!rounds_input || CanRoundInput(), "x cannot be rounded in such blocks");

  const int64_t depth = x.dims.back();
  const int64_t row_length = weights.dims[1] * values_per_element();
  const int64_t stored_depth = transposed ? row_length : weights.dims[0];
  OARLOCK_ENFORCE(stored_depth == depth ||
                      (transposed && stored_depth > depth && stored_depth - depth < block_size),
                  "x has ", depth, " columns, but the weights have a depth of ", stored_depth);
  TensorType result = x;
  const int64_t columns = result.dims[x.rank() - 1] = transposed ? weights.dims[0] : row_length;
  if (bits != 16) {
    const int64_t blocks =
        block_size == 0 ? 1 : depth / block_size + (depth % block_size > 0 ? 1 : 0);
    CheckBlockParameters(weights.dtype, transposed ? Dims{columns, blocks} : Dims{blocks, columns},
                         in[kScales], in[kZeroPoints]);
  }
  CheckPostOps(BindPostOps(post_ops, base_inputs()), result, in, /*int8=*/false);
  return result;
}

}  // namespace oarlock::internal
