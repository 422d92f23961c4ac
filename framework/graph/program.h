#ifndef OARLOCK_FRAMEWORK_GRAPH_PROGRAM_H_
#define OARLOCK_FRAMEWORK_GRAPH_PROGRAM_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/core/tensor.h"

namespace oarlock {

struct InputSpec {
  std::string name;
  DType dtype = DType::kF32;
  // -1 is any size. Unset is any rank.
  std::optional<Dims> dims;
  // Empty, or for each axis a name such as "batch", or "".
  std::vector<std::string> symbols;
  // If defined, a constant that stands in for the input unless the caller gives another.
  Tensor default_value;
};

// "f32[batch,3,?]".
std::string ToString(const InputSpec& spec);

namespace internal {

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

// The name of an op's output: its own for the first, and then "name:1".
std::string OutputName(const std::string& name, size_t output);

struct ProgramData {
  std::vector<std::string> names;  // For each value.
  std::vector<Value> inputs;
  std::vector<std::pair<Value, Tensor>> constants;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  // What a model declares for its outputs, by name. Nothing holds it to that.
  std::map<std::string, InputSpec> declared;
};

}  // namespace internal

// Ops on values, each of which is written once. Shapes and layouts are settled later, by a Session,
// for each set of inputs. Names serve messages and `explain`.
class Program {
 public:
  Value Input(InputSpec spec);
  // Shares the tensor's memory, which must not change afterwards.
  Value Constant(const Tensor& tensor, std::string name = "");
  // Adds an op with one output.
  Value Add(const Op& op, std::vector<Value> inputs, const std::string& name = "");
  // Adds an op with any number of outputs.
  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs, const std::string& name = "");
  void Rename(Value value, std::string name);
  // The output with this name, or else the only value that has it.
  Value Find(std::string_view name) const;
  // Turns a constant, such as an imported weight, into the last input, with that as its default.
  void MakeInput(Value constant);
  void Output(std::string name, Value value);

  const std::vector<InputSpec>& inputs() const { return inputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

  // For the framework.
  const internal::ProgramData& data() const { return data_; }
  void Declare(const InputSpec& output) { data_.declared[output.name] = output; }

 private:
  Value NewValue(std::string name);
  void Check(Value value) const;

  std::vector<InputSpec> inputs_;
  std::vector<std::string> output_names_;
  internal::ProgramData data_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_GRAPH_PROGRAM_H_
