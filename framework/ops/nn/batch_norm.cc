// Implements the type inference and the gradients of batch normalisation.

#include "oarlock/framework/ops/nn/batch_norm.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock {
namespace {

using internal::AlongChannels;
using internal::IfWanted;
using internal::SumPerChannel;

// Checks that the inputs from `first` on have a value for each channel, and returns their type.
TensorType CheckPerChannel(const Inputs& in, int first) {
  internal::RequireSameDType(in);
  OARLOCK_ENFORCE(in[0].rank() >= 2, "x needs a batch axis and a channel axis");
  const Dims channels = {in[0].dims[1]};
  for (int i = first; i < in.size(); ++i) {
    OARLOCK_ENFORCE(in[i].dims == channels, "input ", i, " must have shape ", channels);
  }
  return {in[0].dtype, channels};
}

template <class T>
void VisitNorm(T& op, AttributeVisitor& v) {
  v("epsilon", op.epsilon);
  v("data_format", op.data_format);
}

// Returns the op's input x minus a mean for each channel.
Value SubtractMean(GradBuilder& g, Value mean) {
  return g.Add(Sub{}, {g.in(0), AlongChannels(g, mean, g.in(0))});
}

}  // namespace

void BatchNorm::Attributes(AttributeVisitor& v) { VisitNorm(*this, v); }

TensorType BatchNorm::Infer(const Inputs& in) {
  CheckPerChannel(in, 1);
  return in[0];
}

void BatchNorm::Grad(GradBuilder& g) const {
  const Value dy = g.dout(0);
  // The inputs are x, scale, bias, mean and variance, and y = (x - mean) * gain + bias.
  const Value variance = g.Add(Scale{.bias = epsilon}, {g.in(4)});
  const Value deviation = g.Add(Sqrt{}, {variance});
  const Value gain = g.Add(Div{}, {g.in(1), deviation});

  const auto times_gain = [&](Value v, double factor) {
    return g.Add(Scale{factor}, {g.Add(Mul{}, {v, gain})});
  };
  if (g.wants(0)) g.Set(0, g.Add(Mul{}, {dy, AlongChannels(g, gain, dy)}));
  if (g.wants(2) || g.wants(3)) {
    const Value total = SumPerChannel(g, dy);
    g.Set(2, total);
    if (g.wants(3)) g.Set(3, times_gain(total, -1));
  }
  if (g.wants(1) || g.wants(4)) {
    const Value dy_dot_centred = SumPerChannel(g, g.Add(Mul{}, {dy, SubtractMean(g, g.in(3))}));
    if (g.wants(1)) g.Set(1, g.Add(Div{}, {dy_dot_centred, deviation}));
    if (g.wants(4)) g.Set(4, times_gain(g.Add(Div{}, {dy_dot_centred, variance}), -0.5));
  }
}

void BatchNormTraining::Attributes(AttributeVisitor& v) { VisitNorm(*this, v); }

std::vector<TensorType> BatchNormTraining::Infer(const Inputs& in) {
  const TensorType statistic = CheckPerChannel(in, 1);
  OARLOCK_ENFORCE(NumElements(in[0].dims) > 0 || statistic.dims[0] == 0,
                  "an empty batch has no statistics");
  return {in[0], statistic, statistic};
}

void BatchNormTraining::Grad(GradBuilder& g) const {
  const Value x = g.in(0);
  if (g.has_dout(0)) {
    internal::SetGradients(g, g.AddMany(BatchNormTrainingGrad{*this, internal::WantedInputs(g, 3)},
                                        {x, g.dout(0), g.in(1), g.out(1), g.out(2)}));
  }
  if (!g.wants(0)) return;
  // The mean and the variance are outputs too, and their upstream gradients add to the gradient of
  // x. Of a channel's n elements, each affects the mean by 1 / n and the variance by 2 (x - mean) /
  // n.
  const Dims& dims = g.type(x).dims;
  const auto share = [&](int statistic, double factor) {
    const Scale each{factor * static_cast<double>(dims[1]) /
                     static_cast<double>(NumElements(dims))};
    return AlongChannels(g, g.Add(each, {g.dout(statistic)}), x);
  };
  if (g.has_dout(1)) g.Set(0, g.Add(Expand{dims}, {share(1, 1)}));
  if (g.has_dout(2)) g.Set(0, g.Add(Mul{}, {SubtractMean(g, g.out(1)), share(2, 2)}));
}

void BatchNormTrainingGrad::Attributes(AttributeVisitor& v) {
  forward.Attributes(v);
  v("wanted", wanted);
}

std::vector<Value> BatchNormTrainingGrad::Lower(LowerBuilder& b) const {
  return internal::LowerDataFormat(*this, b, {0, 1}, wanted.empty() || wanted.Contains(0));
}

std::vector<TensorType> BatchNormTrainingGrad::Infer(const Inputs& in) const {
  internal::RequireUpstream(in[1], in[0]);
  const TensorType vector = CheckPerChannel(in, 2);
  return {IfWanted(wanted, 0, in[0]), IfWanted(wanted, 1, vector), IfWanted(wanted, 2, vector)};
}

}  // namespace oarlock
