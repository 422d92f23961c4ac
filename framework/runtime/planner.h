#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/graph.h"
#include "oarlock/framework/runtime/plan.h"
#include "oarlock/framework/runtime/weight_store.h"

namespace oarlock::internal {

// How the caller takes the outputs.
struct Delivery {
  enum class Mode : uint8_t {
    kRowMajor,    // In new memory.
    kAsComputed,  // In the kernel's layout. A view shares its input's memory.
    kInto,        // In `target`, the caller's memory. The graph has one output.
  };
  enum class Overlap : uint8_t { kNone, kSameStart, kOther };

  Mode mode = Mode::kRowMajor;
  TensorDesc target;
  std::vector<Overlap> overlaps;  // Of the target with each input.
};

// What the plans of one Session or Eager share.
struct Planning {
  const Registry& registry;
  const Options& options;
  WeightStore& weights;
};

// Resolves each node's kernel and tracks layouts. This is the only code that inserts reorders.
std::shared_ptr<Plan> BuildPlan(const Graph& graph, std::span<const Tensor* const> inputs,
                                const Delivery& delivery, const Planning& planning);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
