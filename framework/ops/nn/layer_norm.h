#ifndef OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// (x - mean) / sqrt(variance + epsilon) * scale + bias, with the statistics of all the axes from
// `axis` on. The scale and the bias are optional, and have one element for each of those elements.
// Kernels see all three inputs, the last axis alone, and vectors.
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

// For a layer norm of the last axis. Takes x, the upstream gradient and the scale. Gives the
// gradients of x, the scale and the bias.
struct LayerNormGrad {
  static constexpr std::string_view kName = "layer_norm_grad";
  static constexpr Arity kArity = {3, 3, 3};
  double epsilon = 1e-5;
  Dims wanted;  // As in PreluGrad.

  void Attributes(AttributeVisitor& v) {
    v("epsilon", epsilon);
    v("wanted", wanted);
  }
  std::vector<TensorType> Infer(const Inputs& in) const;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_LAYER_NORM_H_
