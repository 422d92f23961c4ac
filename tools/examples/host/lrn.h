#ifndef OARLOCK_TOOLS_EXAMPLES_HOST_LRN_H_
#define OARLOCK_TOOLS_EXAMPLES_HOST_LRN_H_

#ifndef ACME_LRN_H_
#define ACME_LRN_H_

#include <string_view>

#include "oarlock/framework/core/op.h"

namespace acme {

// AlexNet's local response normalisation: x / (1 + alpha * mean)^0.75, where the mean is that of
// the squares of five neighbouring channels.
struct Lrn {
  static constexpr std::string_view kName = "acme.lrn";
  static constexpr int kSize = 5;
  static constexpr float kPower = 0.75F;
  float alpha = 1e-4F;

  void Attributes(oarlock::AttributeVisitor& v) { v("alpha", alpha); }
  static oarlock::TensorType Infer(const oarlock::TensorType& x) {
    OARLOCK_ENFORCE(x.rank() == 4, "x must be [N, C, H, W]");
    return x;
  }
};

}  // namespace acme

#endif  // ACME_LRN_H_

#endif  // OARLOCK_TOOLS_EXAMPLES_HOST_LRN_H_
