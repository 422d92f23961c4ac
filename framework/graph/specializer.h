// From a Program to graphs. Where a shape depends on data, one graph ends, and the next is made
// once the first has run. Each such part of a run is a stage. Gradients need the whole forward
// graph, so in a program that has them every stage starts from the first node, with one more
// answer.
#ifndef OARLOCK_FRAMEWORK_GRAPH_SPECIALIZER_H_
#define OARLOCK_FRAMEWORK_GRAPH_SPECIALIZER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

struct Stage {
  int node = 0;             // The first that it adds.
  std::vector<Value> live;  // The program's values that it takes as inputs.
  bool numbered = false;    // Whether it takes the number of the run after those.
};

// How a graph ends early. Its outputs are the inputs of `next`, and then the answer to a
// question of that stage's first node.
struct Cut {
  Stage next;
  int question = 0;
};

class Specializer {
 public:
  explicit Specializer(Program program);

  const Program& program() const { return program_; }
  const Stage& first() const { return first_; }

  // Fills an empty graph for inputs like these. `answers` are for the stage's first questions.
  std::optional<Cut> Fill(Graph& graph, const Stage& stage, std::span<const Tensor* const> inputs,
                          const Answers& answers) const;

 private:
  Program program_;
  Stage first_;
  // See Graph::NumberOfRun.
  std::shared_ptr<std::atomic<int64_t>> run_count_ = std::make_shared<std::atomic<int64_t>>();
  // For each value.
  std::vector<int> last_reader_;
  std::vector<int> constant_;  // Its place among the program's constants, or -1.
  std::set<int> parameters_;   // Of AppendBackward.
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_SPECIALIZER_H_
