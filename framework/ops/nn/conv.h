// Convolution, transposed convolution, and the gradient op of their weights.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_CONV_H_
#define OARLOCK_FRAMEWORK_OPS_NN_CONV_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/window.h"

namespace oarlock {

// Convolves x [N, C, spatial...] with weights [M, C / groups, kernel...], and adds an optional bias
// [M]. Gives [N, M, spatial...]. There are 1 to 3 spatial axes. The weights have this order under
// either data_format. Empty strides and dilations mean ones, and empty pads mean zeros.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr Arity kArity = {2, 3};
  Dims strides;
  // This has one value for both ends of each spatial axis, or all starts and then all ends.
  Dims pads;
  Dims dilations;
  int64_t groups = 1;
  AutoPad auto_pad = AutoPad::kNone;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// Computes a transposed convolution, which is the gradient of Conv with respect to x. Takes x [N,
// C, spatial...], weights [C, M / groups, kernel...] and an optional bias [M]. Gives [N, M,
// spatial...]. The pads crop the result.
struct ConvTranspose {
  static constexpr std::string_view kName = "conv_transpose";
  static constexpr Arity kArity = {2, 3};
  Dims strides;
  Dims pads;
  Dims dilations;
  int64_t groups = 1;
  Dims output_padding;                // This extends the result at the end of each spatial axis.
  Dims output_shape;                  // If given, these spatial dims of the result decide the pads.
  AutoPad auto_pad = AutoPad::kNone;  // kSameUpper and kSameLower give input * stride outputs.
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// Computes the gradient of a convolution's weights from x and the upstream gradient. With those two
// inputs swapped, it gives the gradient of a ConvTranspose's weights. The gradient of x needs no op
// of its own, because Conv and ConvTranspose compute it for each other.
struct ConvWeightsGrad {
  static constexpr std::string_view kName = "conv_weights_grad";
  Conv forward;
  Dims kernel;  // These are the spatial dims of the weights.

  void Attributes(AttributeVisitor& v);
  std::vector<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x, const TensorType& dy) const;
};

namespace internal {
// These return the op's window for the given dims, with all padding explicit. For a ConvTranspose,
// `pads_end` is negative where the result extends past the last position that the kernel reaches.
Window WindowOf(const ConvTranspose& op, const Dims& x, const Dims& weights);

Window WindowOf(const Conv& op, const Dims& x, const Dims& weights);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_CONV_H_
