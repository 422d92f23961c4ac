// Registers the tuned backend, and fixes the order in which its kernels are asked.

#include "oarlock/kernels/tuned/backend.h"

#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {

void RegisterBackend(Registry& registry) {
  registry.AddBackend(
      {.name = std::string(kTunedBackend), .priority = 101, .role = Backend::Role::kSelective});
  registry.AddOps<ActivatedGroupNorm, Attention, Chain, DepthwiseBlock, PrologueConv, QuantizedMean,
                  Requantize, Rotary, ZeroNan>();
  // The kernels of one op are asked in this order, so the more special ones come first.
  RegisterDepthwise(registry);
  RegisterWinogradTransposed(registry);
  RegisterOverlapAdd(registry);
  RegisterNarrowGroups(registry);
  RegisterWinograd(registry);
  RegisterWinogradLine(registry);
  RegisterDirect(registry);
  RegisterGrouped(registry);
  RegisterWeightsGrad(registry);
  RegisterIntegerDepthwise(registry);
  RegisterIntegerWinograd(registry);
  RegisterInteger(registry);
  RegisterPackedMatmul(registry);
  RegisterQuantizedMean(registry);
  RegisterRequantize(registry);
  RegisterAttention(registry);
  RegisterRotary(registry);
  RegisterCells(registry);
  RegisterGroupNorm(registry);
  RegisterChain(registry);
  RegisterLargeTensors(registry);
  RegisterAttentionPatterns(registry);
  RegisterPatterns(registry);
}

}  // namespace oarlock::internal::kernels::tuned
