// Converts the classification losses.

#include <optional>
#include <string>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Returns the loss for the log-probabilities `logs` [N, C, ...]. Input 1 has the class of each
// sample, and the optional input 2 a weight for each class.
Value NegativeLogLikelihood(ImportedNode& n, Value logs) {
  const std::string reduction = n.Choice("reduction", {"mean", "none", "sum"});
  const Dims samples = InferReduce(n.type(logs), {1}, false).dims;
  OARLOCK_ENFORCE(!IsFloat(n.dtype(1)) && n.dims(1) == samples,
                  "the classes must be integers of shape ", samples);
  OARLOCK_ENFORCE(!n.has(2) || n.dims(2) == Dims{n.dim(0, 1)}, "it needs a weight for each class");

  Value classes = n.As(DType::kI64, n.in(1));
  std::optional<Value> ignored;
  if (n.HasAttribute("ignore_index")) {
    const Tensor index = Tensor::FromVector<int64_t>({}, {n.Get<int64_t>("ignore_index")});
    ignored = n(Equal{}, classes, n.builder().Constant(index));
  }
  // The ignored class may be out of range, so class 0 is gathered in its place.
  classes = ZeroMasked(n, ignored, classes);
  const Value picked = n.Reshaped(n(GatherElements{1}, logs, n(Unsqueeze{{1}}, classes)), samples);
  const Value weights = n.has(2) ? n(Gather{}, n.in(2), classes) : n.Full(n.dtype(), samples, 1);
  const Value losses = ZeroMasked(n, ignored, Times(n, n(Mul{}, picked, weights), -1));
  if (reduction == "none") return losses;
  const Value total = n(ReduceSum{}, losses);
  return reduction == "sum" ? total
                            : n(Div{}, total, n(ReduceSum{}, ZeroMasked(n, ignored, weights)));
}

Value ConvertNllLoss(ImportedNode& n) { return NegativeLogLikelihood(n, n.in(0)); }

Value ConvertCrossEntropy(ImportedNode& n) {
  const Value logs = n(LogSoftmax{1}, n.in(0));
  n.Set(1, logs);
  return NegativeLogLikelihood(n, logs);
}

}  // namespace

Converters LossConverters() {
  return {
      {"NegativeLogLikelihoodLoss", InF32<ConvertNllLoss>},
      {"SoftmaxCrossEntropyLoss", InF32<ConvertCrossEntropy>},
  };
}

}  // namespace oarlock::internal
