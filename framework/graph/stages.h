// A graph knows every shape. Where a shape depends on data, one graph ends, and the next is built
// once the first has run. Each such part of a run is a stage. Gradients need the whole forward
// graph, so in a program that has them every stage starts from the first node, with one more
// answer.

#ifndef OARLOCK_FRAMEWORK_GRAPH_STAGES_H_
#define OARLOCK_FRAMEWORK_GRAPH_STAGES_H_

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

struct Stage {
  int first_node = 0;
  std::vector<Value> inputs;      // These are the program's values that are live where it starts.
  bool takes_run_number = false;  // If so, that is one more input, after the others.
};

// Says how a stage ends before its program does. The graph's outputs are then the inputs of `next`,
// followed by the answer to a question that the first node of `next` has asked.
struct Cut {
  Stage next;
  int question = 0;
};

// A program, with what is needed to lower any stage of it.
class StagedProgram {
 public:
  explicit StagedProgram(Program program);

  const Program& program() const { return program_; }
  const Stage& first_stage() const { return first_stage_; }

  // Adds a stage to an empty graph, for inputs like these. `answers` are for its first questions.
  std::optional<Cut> Lower(GraphBuilder& builder, const Stage& stage,
                           std::span<const Tensor* const> inputs, const Answers& answers) const;

 private:
  Program program_;
  Stage first_stage_;
  std::shared_ptr<std::atomic<int64_t>> run_count_ = std::make_shared<std::atomic<int64_t>>();
  // For each value, these give the last node that reads it, and its place among the constants or
  // -1.
  std::vector<int> last_reader_;
  std::vector<int> constant_;
  std::set<int> parameters_;  // These are the values whose gradients AppendBackward asked for.
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_STAGES_H_
