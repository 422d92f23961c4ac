#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {

void RegisterOps(Registry& registry) {
  const auto add = [&]<class T>() { registry.AddOp(T{}); };
  ActivationOps::ForEach(add);
  BinaryOps::ForEach(add);
  SoftmaxOps::ForEach(add);
  SoftmaxGradOps::ForEach(add);
  PoolOps::ForEach(add);
  ReduceOps::ForEach(add);
  ReshapeOps::ForEach(add);
  FusedOps::ForEach(add);
  registry.AddOps<BatchNorm, Concat, Conv, ConvTranspose, Dequantize, Matmul, Pad, Quantize,
                  Reorder, Transpose>();
}

}  // namespace oarlock::internal
