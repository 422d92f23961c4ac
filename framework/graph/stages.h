// A graph knows every shape. Where a shape depends on data, one graph ends, and the next is built
// once the first has run. Each such part of a run is a stage. Gradients need the whole forward
// graph, so in a program that has them every stage starts from the first node, with one more
// answer.

#ifndef OARLOCK_FRAMEWORK_GRAPH_STAGES_H_
#define OARLOCK_FRAMEWORK_GRAPH_STAGES_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

// A stage's inputs are `inputs`, then the number of the run if it takes that, and then the results
// of its `calls`.
struct Stage {
  int first_node = 0;
  std::vector<Value> inputs;  // These are the program's values that are live where it starts.
  bool takes_run_number = false;
  // For each LowerBuilder::Call that has been answered, this has the question and its number of
  // results.
  std::map<int, int> calls;
  // It is set if the inputs come from an earlier stage or from a loop, and not from the caller.
  // Their dims may then be anything, and the small constants among them are new tensors on each
  // run.
  bool is_inner = false;
};

// The values that earlier stages computed for LowerBuilder::Known, by the number of the question.
using KnownValues = std::map<int, Tensor>;

// Says how a stage ends before its program does. The graph's outputs are then the live values and
// the number of the run, as `next` takes them, followed by the operands of a question that the
// first node of `next` has asked.
struct Cut {
  Stage next;
  int question = 0;
  int operands = 1;
  std::optional<Op> call;  // If it is not set, the one operand is the answer.
  std::string name;        // This names the node's first output.
};

// A program, with what is needed to lower any stage of it.
class StagedProgram {
 public:
  explicit StagedProgram(Program program, bool is_loop_body = false);

  const Program& program() const { return program_; }
  const Stage& first_stage() const { return first_stage_; }

  // Adds the inputs of a stage to an empty graph, and returns the answers for its first questions.
  // Unless `may_vary` is set, the graph is only for these very shapes.
  Answers AddInputs(GraphBuilder& builder, const Stage& stage,
                    std::span<const Tensor* const> inputs, const KnownValues& known,
                    bool may_vary) const;
  // Adds the stage's ops and outputs.
  std::optional<Cut> Lower(GraphBuilder& builder, const Stage& stage, const Answers& answers) const;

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
