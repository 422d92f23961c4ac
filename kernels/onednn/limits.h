// What oneDNN can fuse, quickly and rightly. The patterns and the kernels ask the same questions.
#ifndef OARLOCK_KERNELS_ONEDNN_LIMITS_H_
#define OARLOCK_KERNELS_ONEDNN_LIMITS_H_

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// The broadcasts that post-ops have fast code for.
enum class Broadcast : uint8_t { kScalar, kChannel, kNone, kOther };
Broadcast BroadcastOf(const Dims& operand, const Dims& result, int channel_axis);

// Why oneDNN must not run this Fused or Int8 op, or "".
std::string FusionRefusal(const Op& fused, const Inputs& in);
std::string FusionRefusal(const PrepareContext& p);

// Whether this implementation gets an int8 problem wrong for lack of VNNI. oneDNN falls back to
// such a one even on a CPU that has VNNI.
bool NeedsVnni(std::string_view implementation, const PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_LIMITS_H_
