// Group and instance normalisation.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_GROUP_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_NN_GROUP_NORM_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Computes (x - mean) / sqrt(variance + epsilon) * scale + bias on x [N, C, spatial...]. The
// statistics are over each image's groups of neighbouring channels. Takes x, an optional scale [C]
// and an optional bias [C]. Kernels see all three.
struct GroupNorm {
  static constexpr std::string_view kName = "group_norm";
  static constexpr Arity kArity = {1, 3};
  int64_t groups = 1;
  double epsilon = 1e-5;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// Works like GroupNorm with a group for each channel, to which it is lowered.
struct InstanceNorm {
  static constexpr std::string_view kName = "instance_norm";
  static constexpr Arity kArity = {1, 3};
  double epsilon = 1e-5;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs&) { internal::AlwaysLowered(); }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_GROUP_NORM_H_
