// Lowers SoftmaxCrossEntropy to LogSoftmax and either a weighted sum or NllLoss.

#include "oarlock/framework/ops/nn/loss.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/nn/softmax.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock {

std::optional<Value> SoftmaxCrossEntropy::Lower(LowerBuilder& b) const {
  const TensorType& logits = b.inputs()[0];
  const TensorType& labels = b.inputs()[1];
  OARLOCK_ENFORCE(IsFloat(logits.dtype), "the logits must be floats");
  // Compute in f32, so that a 16-bit result is rounded only once.
  if (internal::IsHalf(logits.dtype)) {
    const Value loss = b.Add(*this, {internal::Widened(b, b.in(0)), internal::Widened(b, b.in(1))});
    return b.Add(Cast{logits.dtype}, {loss});
  }
  const Dims kept = internal::KeptDims(logits.dims, {axis});
  const Dims samples = internal::InferReduce(logits, {axis}, false).dims;
  const Value logs = b.Add(LogSoftmax{axis}, {b.in(0)});
  if (IsFloat(labels.dtype)) {
    OARLOCK_ENFORCE(labels == logits, "labels that are probabilities must be ", logits);
    return b.Add(Scale{-1}, {b.Add(ReduceSum{{axis}}, {b.Add(Mul{}, {logs, b.in(1)})})});
  }
  OARLOCK_ENFORCE(labels.dims == samples || labels.dims == kept, "the labels must have shape ",
                  samples, " or ", kept);
  const Value classes = internal::ReshapeTo(b, b.Add(Cast{DType::kI64}, {b.in(1)}), kept);
  return internal::ReshapeTo(b, b.Add(internal::NllLoss{axis, ignore_index}, {logs, classes}),
                             samples);
}

TensorType internal::NllLoss::Infer(const TensorType& x, const TensorType& labels) const {
  const TensorType expected{DType::kI64, KeptDims(x.dims, {axis})};
  OARLOCK_ENFORCE(labels == expected, "the labels must be ", expected);
  return {x.dtype, labels.dims};
}

void internal::NllLoss::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(NllLossGrad{*this}, {g.in(0), g.in(1), g.dout(0)}));
}

}  // namespace oarlock
