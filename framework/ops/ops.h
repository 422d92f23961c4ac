// Includes the definition of every built-in op. docs/ops.md describes them, and framework/core/op.h
// says what the members of an op struct mean.

#ifndef OARLOCK_FRAMEWORK_OPS_OPS_H_
#define OARLOCK_FRAMEWORK_OPS_OPS_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/activation_grad.h"
#include "oarlock/framework/ops/math/cumulative.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/logic.h"
#include "oarlock/framework/ops/math/matmul.h"
#include "oarlock/framework/ops/math/random.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/nn/adaptive_pool.h"
#include "oarlock/framework/ops/nn/batch_norm.h"
#include "oarlock/framework/ops/nn/channels.h"
#include "oarlock/framework/ops/nn/conv.h"
#include "oarlock/framework/ops/nn/group_norm.h"
#include "oarlock/framework/ops/nn/layer_norm.h"
#include "oarlock/framework/ops/nn/loss.h"
#include "oarlock/framework/ops/nn/pool.h"
#include "oarlock/framework/ops/nn/recurrent.h"
#include "oarlock/framework/ops/nn/resize.h"
#include "oarlock/framework/ops/nn/softmax.h"
#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/ops/tensor/cast.h"
#include "oarlock/framework/ops/tensor/index.h"
#include "oarlock/framework/ops/tensor/lists.h"
#include "oarlock/framework/ops/tensor/pad.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/ops/tensor/slice.h"

#endif  // OARLOCK_FRAMEWORK_OPS_OPS_H_
