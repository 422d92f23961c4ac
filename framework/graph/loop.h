#ifndef OARLOCK_FRAMEWORK_GRAPH_LOOP_H_
#define OARLOCK_FRAMEWORK_GRAPH_LOOP_H_

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

// Runs a program again and again. The shapes of its results depend on data, so it has no kernel: a
// stage ends before it, and the runtime runs it (runtime/loop_runner.h).
//
//   op's inputs:     trip count, condition, carried values..., invariants...
//   body's inputs:   iteration,  condition, carried values..., invariants...
//   body's outputs:              condition, carried values..., scanned values...
//   op's outputs:                           carried values..., scanned values stacked on a new axis
//   0
//
// The trip count and the iteration are i64 scalars, and a condition is one bool. A carried value
// may change its shape from one iteration to the next, and a scanned one may not.
struct LoopOp {
  static constexpr std::string_view kName = "loop";
  std::shared_ptr<const Program> body;
  int carried = 0;
  bool tests_condition = true;  // If it is not set, only the trip count ends the loop.

  std::pair<std::string_view, Arity> signature() const {
    const int inputs = static_cast<int>(body->inputs().size());
    return {kName, {inputs, inputs, static_cast<int>(body->output_names().size()) - 1}};
  }
  void Attributes(AttributeVisitor& v) {
    if (v.key() != nullptr) v.key()->Add(body.get());
    v("carried", carried);
    v("tests_condition", tests_condition);
  }
  std::vector<Value> Lower(LowerBuilder& b) const {
    std::vector<Value> inputs(b.inputs().size());
    for (int i = 0; i < b.inputs().size(); ++i) inputs[i] = b.in(i);
    return b.Call(*this, inputs);
  }
  static TensorType Infer(const Inputs&) { AlwaysLowered(); }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_LOOP_H_
