// Gradients are built from each op's Grad. docs/gradients.md is the guide.

#ifndef OARLOCK_FRAMEWORK_GRAPH_BACKWARD_H_
#define OARLOCK_FRAMEWORK_GRAPH_BACKWARD_H_

#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Returns the gradient of `loss`, which has one element, for each of `parameters`: any float values
// of the program. The graph is built when a Session plans, and errors come from there.
std::vector<Value> AppendBackward(Program& program, Value loss,
                                  const std::vector<Value>& parameters);

// The gradients of one op, as an op. It takes the inputs of `op`, and then an upstream gradient for
// each of `outputs`. It gives the gradient of each of `inputs`.
struct Gradients {
  static constexpr std::string_view kName = "gradients";
  Op op;
  Dims inputs = {0};
  Dims outputs = {0};

  // For the framework.
  std::pair<std::string_view, Arity> signature() const;
  void Attributes(AttributeVisitor& v);
  std::vector<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs&) { internal::AlwaysLowered(); }
};

namespace internal {

// The op that AppendBackward adds. It takes the loss and then the parameters, and gives their
// gradients.
struct Backward {
  static constexpr std::string_view kName = "backward";
  int parameters = 1;

  std::pair<std::string_view, Arity> signature() const {
    return {kName, {1 + parameters, 1 + parameters, parameters}};
  }
  void Attributes(AttributeVisitor& v) { v("parameters", parameters); }
  std::vector<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs&) { AlwaysLowered(); }
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_GRAPH_BACKWARD_H_
