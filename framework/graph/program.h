#ifndef OARLOCK_FRAMEWORK_GRAPH_PROGRAM_H_
#define OARLOCK_FRAMEWORK_GRAPH_PROGRAM_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/core/tensor.h"

namespace oarlock {

// Says what a program accepts for one input.
struct InputSpec {
  std::string name;
  DType dtype = DType::kF32;
  // A dim of -1 accepts any size. If `dims` is unset, any rank is accepted.
  std::optional<Dims> dims;
  // If it is not empty, it has for each axis a name such as "batch", or "".
  std::vector<std::string> symbols;
  // If it is defined, this constant stands in for the input unless the caller gives another tensor.
  Tensor default_value;
  // If set, this input has the elements of a sequence, and the next one has their shapes. See
  // docs/ops.md.
  bool is_sequence = false;
  // If set, the input may hold no value, which is a tensor of kMaxRank dims of 0.
  bool is_optional = false;
};

// Gives text such as "f32[batch,3,?]".
std::string ToString(const InputSpec& spec);

namespace internal {

// These make and recognise what an optional holds if it has no value.
inline Tensor NoValue(DType dtype) { return Tensor::Empty(dtype, Dims::Filled(kMaxRank, 0)); }
inline bool IsNoValue(const Dims& dims) { return dims == Dims::Filled(kMaxRank, 0); }

struct Node {
  Op op;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

// Names an op's outputs. The first has the op's own name, and the next ones "name:1" and so on.
std::string OutputName(const std::string& name, size_t output);

struct ProgramData {
  std::vector<std::string> names;  // Each value has a name.
  std::vector<Value> inputs;
  std::vector<std::pair<Value, Tensor>> constants;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
  // These are the types that a model declares for its outputs, by name. They are not enforced.
  // Users see them, and they give the types of what a loop scans if it never runs.
  std::map<std::string, InputSpec> declared;
};

}  // namespace internal

// A list of ops on values, each of which is written once. A Session settles the shapes and layouts
// later, for each set of inputs. Names are only used in messages and by `explain`.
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
  // Returns the output with this name, or else the only value that has it.
  Value Find(std::string_view name) const;
  // Turns a constant, such as an imported weight, into the last input, with that as its default.
  void MakeInput(Value constant);
  // Turns the input with this name into a constant, which shares the tensor's memory.
  void MakeConstant(std::string_view input, const Tensor& tensor);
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
