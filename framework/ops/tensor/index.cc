// Implements the lowering and type inference of gathers, scatters and NonZero.

#include "oarlock/framework/ops/tensor/index.h"

#include <array>

#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock {
namespace {

using internal::Concatenate;

// A scatter's updates must have the type that the matching gather would give.
TensorType InferScatter(const Inputs& in, const TensorType& gathered) {
  OARLOCK_ENFORCE(in[2] == gathered, "the updates must be ", gathered);
  return in[0];
}

}  // namespace

std::span<const EnumName<ScatterReduction>> NamesOf(ScatterReduction) {
  using enum ScatterReduction;
  static constexpr auto kNames = std::to_array<EnumName<ScatterReduction>>(
      {{"none", kNone}, {"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}});
  return kNames;
}

std::optional<Value> internal::WidenIndices(const Op& op, LowerBuilder& b) {
  const DType dtype = b.inputs()[1].dtype;
  if (dtype == DType::kI64) return std::nullopt;
  OARLOCK_ENFORCE(!IsFloat(dtype) && dtype != DType::kBool, "the indices must be integers");
  std::vector<Value> operands = {b.in(0), b.Add(Cast{DType::kI64}, {b.in(1)})};
  if (b.inputs().size() == 3) operands.push_back(b.in(2));
  return b.Add(op, operands);
}

TensorType Gather::Infer(const TensorType& x, const TensorType& indices) const {
  const int along = NormalizeAxis(axis, x.rank());
  return {x.dtype, Concatenate(Concatenate(x.dims.Slice(0, along), indices.dims),
                               x.dims.Slice(along + 1, x.rank()))};
}

TensorType GatherElements::Infer(const TensorType& x, const TensorType& indices) const {
  const int along = NormalizeAxis(axis, x.rank());
  OARLOCK_ENFORCE(indices.rank() == x.rank(), "the indices must have the rank of x");
  for (int i = 0; i < x.rank(); ++i) {
    OARLOCK_ENFORCE(i == along || indices.dims[i] <= x.dims[i],
                    "the indices are longer than x on axis ", i);
  }
  return {x.dtype, indices.dims};
}

TensorType GatherNd::Infer(const TensorType& x, const TensorType& indices) const {
  OARLOCK_ENFORCE(batch_dims >= 0 && batch_dims < indices.rank() &&
                      indices.dims.back() <= x.rank() - batch_dims,
                  "the rows of the indices must fit the axes of x after ", batch_dims,
                  " batch dims");
  OARLOCK_ENFORCE(x.dims.Slice(0, batch_dims) == indices.dims.Slice(0, batch_dims),
                  "the batch dims differ");
  const int picked = batch_dims + static_cast<int>(indices.dims.back());
  return {x.dtype,
          Concatenate(indices.dims.Slice(0, indices.rank() - 1), x.dims.Slice(picked, x.rank()))};
}

TensorType ScatterElements::Infer(const Inputs& in) const {
  return InferScatter(in, GatherElements{axis}.Infer(in[0], in[1]));
}

TensorType ScatterNd::Infer(const Inputs& in) {
  return InferScatter(in, GatherNd{}.Infer(in[0], in[1]));
}

std::optional<Value> NonZero::Lower(LowerBuilder& b) const {
  if (count >= 0 && b.inputs()[0].dtype == DType::kBool) return std::nullopt;
  const Value mask = b.Add(Cast{DType::kBool}, {b.in(0)});
  if (count >= 0) return b.Add(*this, {mask});
  const Value total = b.Add(ReduceSum{}, {b.Add(Cast{DType::kI64}, {mask})});
  return b.Add(NonZero{*b.Known(total).data<int64_t>()}, {mask});
}

}  // namespace oarlock
