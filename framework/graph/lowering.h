#ifndef OARLOCK_FRAMEWORK_GRAPH_LOWERING_H_
#define OARLOCK_FRAMEWORK_GRAPH_LOWERING_H_

#include <vector>

#include "oarlock/framework/graph/shape_program.h"

namespace oarlock::internal {

// What became of an op when it was lowered.
struct Lowered {
  // These are the values that replace its outputs. There are none if the op is in its canonical
  // form, and then `types` has the types of its outputs.
  std::vector<Value> results;
  std::vector<TensorType> types;
  // It is set if the op stands on the gradient tape for all that it was lowered to.
  bool is_taped_whole = false;
};

// Takes one op a step towards its canonical form. The ops that it adds to `b` come here in their
// turn.
Lowered LowerOp(const Op& op, LowerBuilder& b, const LoweringContext& context);

// Throws if a tensor of this type would pass the limit.
void CheckSize(const TensorType& type, int64_t max_tensor_bytes);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_LOWERING_H_
