// Says which fused ops oneDNN runs both quickly and correctly. The fusion patterns and the kernels
// ask the same questions here, so a pattern never creates an op that the kernels refuse.

#ifndef OARLOCK_KERNELS_ONEDNN_LIMITS_H_
#define OARLOCK_KERNELS_ONEDNN_LIMITS_H_

#include <string>
#include <string_view>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// These are the first two inputs of every convolution and matmul, fused or not.
inline constexpr int kData = FusedOperands::kData;
inline constexpr int kWeights = FusedOperands::kWeights;
// Says how a post-op's operand broadcasts to the result. oneDNN has fast code for all but kOther.
enum class Broadcast : uint8_t { kScalar, kChannel, kNone, kOther };
Broadcast BroadcastOf(const Dims& operand, const Dims& result, int channel_axis);

// Returns why oneDNN must not run this Fused or Int8 op, or "".
std::string FusionRefusal(const Op& fused, const Inputs& in);

// Returns whether this implementation gets an int8 problem wrong because it does not use VNNI.
// oneDNN may fall back to such an implementation even on a CPU that has VNNI.
bool NeedsVnni(std::string_view implementation, const PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_LIMITS_H_
