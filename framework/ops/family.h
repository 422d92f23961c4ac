// Helpers for defining ops: lists of related ops, and checks that many Infer functions need.

#ifndef OARLOCK_FRAMEWORK_OPS_FAMILY_H_
#define OARLOCK_FRAMEWORK_OPS_FAMILY_H_

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// A compile-time list of ops that share their kernels, so that all can be registered in one loop.
template <class... Ts>
struct Family {
  // Calls `fn.operator()<T>()` for each op.
  template <class F>
  static void ForEach(const F& fn) {
    (fn.template operator()<Ts>(), ...);
  }
};

template <class... Ts>
bool IsAnyOf(const Op& op) {
  return ((op.TryAs<Ts>() != nullptr) || ...);
}

// Serves as the body of Infer for an op that Lower always replaces, whose Infer is never called.
[[noreturn]] inline void AlwaysLowered() { Fail(ErrorCode::kInternal, "it is always lowered"); }

// Returns the type of output number `gradient` of an op that computes several gradients. That is
// `type` if `wanted` lists the output or is empty. Otherwise it is an empty tensor, which tells the
// kernel to skip that gradient.
inline TensorType IfWanted(const Dims& wanted, int gradient, const TensorType& type) {
  return wanted.empty() || wanted.Contains(gradient) ? type : TensorType{type.dtype, {0}};
}

// Returns whether a kernel has to compute an output whose type came from IfWanted.
inline bool IsWanted(const TensorType& gradient) { return !gradient.dims.Contains(0); }

// Throws unless the upstream gradient `dy` has the type of the forward op's output `y`.
inline void RequireUpstream(const TensorType& dy, const TensorType& y) {
  OARLOCK_ENFORCE(dy == y, "the upstream gradient must be ", y);
}

inline void RequireChannels(const TensorType& x) {
  OARLOCK_ENFORCE(x.rank() >= 2, "x needs a batch axis and a channel axis");
}

inline void RequireGroups(const TensorType& x, int64_t groups) {
  RequireChannels(x);
  OARLOCK_ENFORCE(groups > 0 && x.dims[1] % groups == 0, groups, " groups do not divide ",
                  x.dims[1], " channels");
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
