// Losses over classes.
#include <optional>
#include <string>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

// Takes log-probabilities [N, C, ...]. Input 1 has the classes, and input 2 a weight for each.
Value NegativeLogLikelihood(N& n, Value logs) {
  const auto reduction = n.Get<std::string>("reduction", "mean");
  OARLOCK_ENFORCE(reduction == "none" || reduction == "sum" || reduction == "mean",
                  "'reduction' is ", Quoted(reduction));
  const Dims samples = InferReduce(n.type(logs), {1}, false).dims;
  OARLOCK_ENFORCE(!IsFloat(n.dtype(1)) && n.dims(1) == samples,
                  "the classes must be integers of shape ", samples);
  OARLOCK_ENFORCE(!n.has(2) || n.dims(2) == Dims{n.dim(0, 1)}, "it needs a weight for each class");

  Value classes = n.As(DType::kI64, n.in(1));
  std::optional<Value> ignored;
  if (n.Has("ignore_index")) {
    const Tensor index = Tensor::FromVector<int64_t>({}, {n.Get<int64_t>("ignore_index")});
    ignored = n(Equal{}, classes, n.builder().Constant(index));
  }
  const auto unless_ignored = [&](Value v) {
    return ignored ? n(Where{}, *ignored, n.Like(v, 0), v) : v;
  };
  classes = unless_ignored(classes);
  const Value picked = n.Shaped(n(GatherElements{1}, logs, n(Unsqueeze{{1}}, classes)), samples);
  const Value weights = n.has(2) ? n(Gather{}, n.in(2), classes) : n.Full(n.dtype(), samples, 1);
  const Value losses = unless_ignored(Times(n, n(Mul{}, picked, weights), -1));
  if (reduction == "none") return losses;
  const Value total = n(ReduceSum{}, losses);
  return reduction == "sum" ? total : n(Div{}, total, n(ReduceSum{}, unless_ignored(weights)));
}

Value ConvertNllLoss(N& n) { return NegativeLogLikelihood(n, n.in(0)); }

Value ConvertCrossEntropy(N& n) {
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
