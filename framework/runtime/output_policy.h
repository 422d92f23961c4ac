#ifndef OARLOCK_FRAMEWORK_RUNTIME_OUTPUT_POLICY_H_
#define OARLOCK_FRAMEWORK_RUNTIME_OUTPUT_POLICY_H_

#include <span>
#include <vector>

#include "oarlock/framework/core/keys.h"

namespace oarlock::internal {

// Says how the caller of a plan takes its outputs.
struct OutputPolicy {
  enum class Mode : uint8_t {
    kRowMajor,    // Each is row-major, in new memory.
    kAsComputed,  // Each keeps its kernel's layout, and a view shares its input's memory.
    kInto,        // Each is written to a tensor that the caller gives.
  };
  // How an input lies relative to those tensors. Only the first of them can be kSameStart.
  enum class Overlap : uint8_t { kNone, kSameStart, kOther };

  // Makes this the policy for writing to `outputs`, which may share memory with `inputs`. With no
  // outputs it becomes kAsComputed.
  void SetTargets(std::span<const Tensor> outputs, std::span<const Tensor* const> inputs);

  Mode mode = Mode::kRowMajor;
  std::vector<TensorKey> targets;
  std::vector<Overlap> overlaps;  // With targets, there is one for each input.
  // A State keeps these outputs. Each that appends to an input may then do so in place.
  std::vector<int> kept;

  bool operator==(const OutputPolicy&) const = default;
};

// Says whether the stretches of memory that two tensors span have a byte in common.
bool MayOverlap(const Tensor& a, const Tensor& b);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_OUTPUT_POLICY_H_
