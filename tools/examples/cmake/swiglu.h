#ifndef OARLOCK_TOOLS_EXAMPLES_CMAKE_SWIGLU_H_
#define OARLOCK_TOOLS_EXAMPLES_CMAKE_SWIGLU_H_

#include <string_view>

#include "oarlock/framework/core/op.h"

namespace acme {

// Takes a gate and x of one type, and computes gate * sigmoid(beta * gate) * x.
struct SwiGlu {
  // An ONNX node of the domain "acme" and the op "SwiGlu" becomes this op.
  static constexpr std::string_view kName = "acme.SwiGlu";
  float beta = 1;

  void Attributes(oarlock::AttributeVisitor& v) { v("beta", beta); }
  static oarlock::TensorType Infer(const oarlock::TensorType& gate, const oarlock::TensorType& x) {
    OARLOCK_ENFORCE(gate == x, "the gate and x must have one type");
    return x;
  }
  void Grad(oarlock::GradBuilder& g) const;
};

}  // namespace acme

#endif  // OARLOCK_TOOLS_EXAMPLES_CMAKE_SWIGLU_H_
