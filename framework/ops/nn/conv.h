#ifndef OARLOCK_FRAMEWORK_OPS_NN_CONV_H_
#define OARLOCK_FRAMEWORK_OPS_NN_CONV_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/window.h"

namespace oarlock {

// Takes x [N, C, spatial...], weights [M, C / groups, kernel...] and an optional bias [M], with 1
// to 3 spatial axes. The weights have this order under either data_format.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr Arity kArity = {2, 3};
  Dims strides;
  Dims pads;  // One for each spatial axis, or all starts and then all ends.
  Dims dilations;
  int64_t groups = 1;
  AutoPad auto_pad = AutoPad::kNone;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// The gradient of Conv with respect to x. Takes x [N, C, spatial...], weights
// [C, M / groups, kernel...] and an optional bias [M]. The pads crop the result.
struct ConvTranspose {
  static constexpr std::string_view kName = "conv_transpose";
  static constexpr Arity kArity = {2, 3};
  Dims strides;
  Dims pads;
  Dims dilations;
  int64_t groups = 1;
  Dims output_padding;  // Added at the end of each spatial axis.
  Dims output_shape;    // The spatial dims of the result. If given, it decides the pads.
  AutoPad auto_pad = AutoPad::kNone;  // kSameUpper and kSameLower give input * stride.
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// The gradient of a convolution's weights. Takes x and the upstream gradient. With those two
// swapped, it is that of a conv-transpose's weights. The gradient of x is the other op of the pair.
struct ConvWeightsGrad {
  static constexpr std::string_view kName = "conv_weights_grad";
  Conv forward;
  Dims kernel;  // The spatial dims of the weights.

  void Attributes(AttributeVisitor& v);
  std::vector<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x, const TensorType& dy) const;
};

namespace internal {
// `pads_end` is negative where the result goes on past the last tap.
Window WindowOf(const ConvTranspose& op, const Dims& x, const Dims& weights);

Window WindowOf(const Conv& op, const Dims& x, const Dims& weights);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_CONV_H_
