// Turns the ops and kernels that a host describes in C into those of a registry.

#ifndef OARLOCK_TOOLS_HOSTS_C_HOST_OP_H_
#define OARLOCK_TOOLS_HOSTS_C_HOST_OP_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::c_api {

void AddHostOp(Registry& registry, const oarlock_op* op);
void AddHostKernel(Registry& registry, const oarlock_kernel* kernel);

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_HOST_OP_H_
