// Registers the reference kernel for group normalisation.

#include "oarlock/kernels/common/group_norm.h"
#include "oarlock/kernels/native/backend.h"

namespace oarlock::internal::kernels::native {

void RegisterGroupNorm(Registry& registry) {
  AddKernel<GroupNorm>(
      registry, "group_norm", FloatTypes::DTypes(),
      [](const GroupNorm& op, PrepareContext& p) { return PrepareGroupNorm(op, std::nullopt, p); });
}

}  // namespace oarlock::internal::kernels::native
