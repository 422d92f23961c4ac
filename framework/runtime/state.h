#ifndef OARLOCK_FRAMEWORK_RUNTIME_STATE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_STATE_H_

#include <string>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/program.h"

namespace oarlock {

namespace internal {
struct Plan;
}

// Carries tensors from one run of a Session to the next, such as the keys and values of a decoder
// or the hidden state of an LSTM. It ties outputs to inputs: what a run gives for the output, the
// next run gets for the input. If the output is that input with something concatenated, only the
// new part is written. A State serves one sequence, and so one thread at a time.
class State {
 public:
  // Each tie is the name of an output of the program, and the name of an input.
  State(const Program& program, const std::vector<std::pair<std::string, std::string>>& ties);
  // Each tie is the index of an output, and the index of an input.
  static State OfIndices(const Program& program,
                         const std::vector<std::pair<size_t, size_t>>& ties);
  State(State&&) = default;
  State& operator=(State&&) = default;

  // Returns a row-major copy of what the next run would get for this input.
  Tensor Get(const std::string& input) const;
  Tensor Get(size_t input) const;

 private:
  friend class Session;

  struct Tie {
    int output;
    int input;
    std::string input_name;
    Tensor value;
    // If this is defined, `value` is a view of its first elements along one axis.
    Tensor buffer;
  };

  State() = default;
  void Add(const Program& program, size_t output, size_t input);
  // Returns the tied outputs, after checking that they and the inputs are those of this program.
  std::vector<int> KeptOutputs(const Program& program) const;
  // Puts the values in the places of tied inputs that the caller left out.
  void Supply(std::vector<const Tensor*>& inputs) const;
  // Sets each output that this plan can append in place. `inputs` are those of the plan.
  void LendBuffers(const internal::Plan& plan, const std::vector<const Tensor*>& inputs,
                   std::vector<Tensor>& outputs) const;
  // Takes the tied outputs of a run, which are left undefined.
  void Update(const internal::Plan& plan, std::vector<Tensor>& outputs);

  std::vector<Tie> ties_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_STATE_H_
