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

inline void RequireSameDType(const TensorType& a, const TensorType& b) {
  OARLOCK_ENFORCE(a.dtype == b.dtype, "the inputs must have one dtype, not ", a.dtype, " and ",
                  b.dtype);
}

inline void RequireSameDType(const Inputs& inputs) {
  for (int i = 1; i < inputs.size(); ++i) RequireSameDType(inputs[0], inputs[i]);
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_FAMILY_H_
