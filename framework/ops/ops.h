// Every built-in op.

#ifndef OARLOCK_FRAMEWORK_OPS_OPS_H_
#define OARLOCK_FRAMEWORK_OPS_OPS_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/ops/activation.h"
#include "oarlock/framework/ops/activation_grad.h"
#include "oarlock/framework/ops/batch_norm.h"
#include "oarlock/framework/ops/cast.h"
#include "oarlock/framework/ops/conv.h"
#include "oarlock/framework/ops/elementwise.h"
#include "oarlock/framework/ops/fused.h"
#include "oarlock/framework/ops/index.h"
#include "oarlock/framework/ops/layer_norm.h"
#include "oarlock/framework/ops/logic.h"
#include "oarlock/framework/ops/loss.h"
#include "oarlock/framework/ops/matmul.h"
#include "oarlock/framework/ops/pad.h"
#include "oarlock/framework/ops/pool.h"
#include "oarlock/framework/ops/quantize.h"
#include "oarlock/framework/ops/random.h"
#include "oarlock/framework/ops/reduce.h"
#include "oarlock/framework/ops/resize.h"
#include "oarlock/framework/ops/scan.h"
#include "oarlock/framework/ops/shape.h"
#include "oarlock/framework/ops/slice.h"
#include "oarlock/framework/ops/softmax.h"

namespace oarlock::internal {

void RegisterOps(Registry& registry);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_OPS_H_
