// What the definitions of ops share.

#ifndef OARLOCK_FRAMEWORK_OPS_FAMILY_H_
#define OARLOCK_FRAMEWORK_OPS_FAMILY_H_

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// Ops that share their kernels.
template <class... Ts>
struct Family {
  // Calls `fn.operator()<T>()` for each op.
  template <class F>
  static void ForEach(const F& fn) {
    (fn.template operator()<Ts>(), ...);
  }
};

// The Infer of an op whose Lower never leaves it as it is.
[[noreturn]] inline void AlwaysLowered() { Fail(ErrorCode::kInternal, "it is always lowered"); }

// An output of an op with several gradients. One that is not wanted has no elements.
inline TensorType IfWanted(const Dims& wanted, int gradient, const TensorType& type) {
  return wanted.empty() || wanted.Contains(gradient) ? type : TensorType{type.dtype, {0}};
}

inline bool IsWanted(const TensorType& gradient) { return !gradient.dims.Contains(0); }

inline void RequireUpstream(const TensorType& dy, const TensorType& y) {
  OARLOCK_ENFORCE(dy == y, "the upstream gradient must be ", y);
}

inline void RequireSameDType(const TensorType& a, const TensorType& b) {
  OARLOCK_ENFORCE(a.dtype == b.dtype, "the inputs must have one dtype, not ", a.dtype, " and ",
                  b.dtype);
}

inline void RequireSameDType(const Inputs& inputs) {
  for (int i = 1; i < inputs.size(); ++i) RequireSameDType(inputs[0], inputs[i]);
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_FAMILY_H_
