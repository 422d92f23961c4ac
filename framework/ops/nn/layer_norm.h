// Layer normalisation and its gradient op.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Computes (x - mean) / sqrt(variance + epsilon) * scale + bias, with statistics over all the axes
// from `axis` on. Takes x, an optional scale and an optional bias. The last two have as many
// elements as those axes together. Kernels see all three inputs, normalise only the last axis, and
// get the scale and the bias as vectors.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Arity kArity = {1, 3};
  int axis = -1;
  double epsilon = 1e-5;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("epsilon", epsilon);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
  void Grad(GradBuilder& g) const;
};

// Computes the gradients of a LayerNorm over the last axis. Takes x, the upstream gradient and the
// scale. Gives the gradients of x, the scale and the bias.
struct LayerNormGrad {
  static constexpr std::string_view kName = "layer_norm_grad";
  static constexpr Arity kArity = {3, 3, 3};
  double epsilon = 1e-5;
  Dims wanted;  // This selects the outputs to compute, as in PreluGrad.

  void Attributes(AttributeVisitor& v) {
    v("epsilon", epsilon);
    v("wanted", wanted);
  }
  std::vector<TensorType> Infer(const Inputs& in) const;
};

namespace internal {

// Computes x / sqrt(mean(x * x) + epsilon) * scale over the last axis. Takes x, and optionally a
// scale with an element for each place on that axis. A pattern makes it from its pieces.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  static constexpr Arity kArity = {1, 2};
  double epsilon = 1e-5;

  void Attributes(AttributeVisitor& v) { v("epsilon", epsilon); }
  static TensorType Infer(const Inputs& in);
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_
