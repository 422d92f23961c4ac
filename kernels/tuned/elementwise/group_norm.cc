// The kernel of a group norm with the activation that follows it.

#include "oarlock/kernels/common/group_norm.h"
#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {

void RegisterGroupNorm(Registry& registry) {
  const auto prepare = [](const ActivatedGroupNorm& op, PrepareContext& p) {
    return PrepareGroupNorm(op.norm, UnaryOf(op.post_ops[0].op), p);
  };
  registry.AddKernel<ActivatedGroupNorm>(kTunedBackend, "group_norm", {DType::kF32}, prepare);
}

}  // namespace oarlock::internal::kernels::tuned
