// Ops that mix or move the channels of each pixel: local response normalisation and the shuffle.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_CHANNELS_H_
#define OARLOCK_FRAMEWORK_OPS_NN_CHANNELS_H_

#include <string_view>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Computes x / (bias + alpha / size * sum)^beta on x [N, C, spatial...]. The sum is that of the
// squares of `size` channels: (size - 1) / 2 before the element's own, and size / 2 after it.
struct Lrn {
  static constexpr std::string_view kName = "lrn";
  int64_t size = 5;
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

// Takes x and the upstream gradient of an Lrn, and gives the gradient of x.
struct LrnGrad {
  static constexpr std::string_view kName = "lrn_grad";
  Lrn forward;

  void Attributes(AttributeVisitor& v) { forward.Attributes(v); }
  std::vector<Value> Lower(LowerBuilder& b) const {
    return internal::LowerDataFormat(*this, b, {0, 1});
  }
  TensorType Infer(const TensorType& x, const TensorType& dy) const;
};

// Takes x [N, C, spatial...], and transposes its channels as a matrix of `groups` rows.
struct ChannelShuffle {
  static constexpr std::string_view kName = "channel_shuffle";
  int64_t groups = 1;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_CHANNELS_H_
