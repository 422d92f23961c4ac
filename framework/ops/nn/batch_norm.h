// Batch normalisation for inference and for training, and its gradient op.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_BATCH_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_NN_BATCH_NORM_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock {

// Computes (x - mean) / sqrt(variance + epsilon) * scale + bias with given statistics, as in
// inference. Takes x [N, C, ...], and then the scale, bias, mean and variance, each [C].
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  static constexpr Arity kArity = {5, 5};
  double epsilon = 1e-5;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  static TensorType Infer(const Inputs& in);
  void Grad(GradBuilder& g) const;
};

// Normalises x with the statistics of the batch itself. Takes x, the scale and the bias. Gives the
// result, the mean and the biased variance, which is the mean of the squared deviations.
struct BatchNormTraining {
  static constexpr std::string_view kName = "batch_norm_training";
  static constexpr Arity kArity = {3, 3, 3};
  double epsilon = 1e-5;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  static std::vector<TensorType> Infer(const Inputs& in);
  void Grad(GradBuilder& g) const;
};

// Takes x, the upstream gradient, the scale, and the batch's mean and variance. Gives the gradients
// of x, the scale and the bias.
struct BatchNormTrainingGrad {
  static constexpr std::string_view kName = "batch_norm_training_grad";
  static constexpr Arity kArity = {5, 5, 3};
  BatchNormTraining forward;
  Dims wanted;  // This selects the outputs to compute, as in PreluGrad.

  void Attributes(AttributeVisitor& v);
  std::vector<Value> Lower(LowerBuilder& b) const;
  std::vector<TensorType> Infer(const Inputs& in) const;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_BATCH_NORM_H_
