#ifndef OARLOCK_FRAMEWORK_OPS_BATCH_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_BATCH_NORM_H_

#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Inference form: (x - mean) / sqrt(variance + epsilon) * scale + bias. Takes x [N, C, ...], then
// scale, bias, mean and variance, each [C].
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  static constexpr Arity kArity = {5, 5};
  double epsilon = 1e-5;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v) {
    v("epsilon", epsilon);
    v("data_format", data_format);
  }

  static TensorType Infer(const Inputs& in) {
    internal::RequireSameDType(in);
    OARLOCK_ENFORCE(in[0].rank() >= 2, "x needs a batch axis and a channel axis");
    const Dims channels = {in[0].dims[1]};
    for (int i = 1; i < in.size(); ++i) {
      OARLOCK_ENFORCE(in[i].dims == channels, "input ", i, " must have shape ", channels);
    }
    return in[0];
  }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_BATCH_NORM_H_
