// Registers the built-in ops.

#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {

void RegisterOps(Registry& registry) {
  const auto add = [&]<class T>() { registry.AddOp(T{}); };
  ActivationOps::ForEach(add);
  ActivationGradOps::ForEach(add);
  BinaryOps::ForEach(add);
  SoftmaxOps::ForEach(add);
  SoftmaxGradOps::ForEach(add);
  PoolOps::ForEach(add);
  PoolGradOps::ForEach(add);
  AxisReduceOps::ForEach(add);
  GlobalPoolOps::ForEach(add);
  LogicOps::ForEach(add);
  ReshapeOps::ForEach(add);
  FusedOps::ForEach(add);
  registry.AddOps<BatchNorm, Concat, Conv, ConvTranspose, Dequantize, Matmul, Pad, Quantize,
                  Reorder, Transpose>();
  registry.AddOps<BatchNormTraining, NllLoss, SoftmaxCrossEntropy>();
  registry.AddOps<BatchNormTrainingGrad, ConcatGrad, ConvWeightsGrad, LayerNormGrad, NllLossGrad,
                  PreluGrad, ReduceSumGrad>();
  registry.AddOps<Cast, Expand, LayerNorm, Resize, Slice, Tile, Where>();
  registry.AddOps<Gather, GatherElements, GatherNd, NonZero, ScatterElements, ScatterNd>();
  registry.AddOps<ArgMax, ArgMin, CumProd, CumSum, RandomNormalLike, RandomUniformLike, TopK>();
  registry.AddOps<RandomSequence, RunNumber>();
}

}  // namespace oarlock::internal
