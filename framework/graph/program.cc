#include "oarlock/framework/graph/program.h"

#include <algorithm>
#include <utility>

namespace oarlock {

using internal::StrCat;

namespace {

// The caller can reach an input's default value, and keep a pointer to its elements.
Tensor AsDefaultValue(const Tensor& tensor) {
  if (auto* memory = internal::TensorAccess::Evictable(tensor)) memory->PinForGood();
  return tensor.AsConstant();
}

}  // namespace

std::string ToString(const InputSpec& spec) {
  if (!spec.dims) return StrCat(spec.dtype, "[...]");
  std::vector<std::string> axes;
  for (int axis = 0; axis < spec.dims->size(); ++axis) {
    const int64_t dim = (*spec.dims)[axis];
    const bool named = !spec.symbols.empty() && !spec.symbols[axis].empty();
    axes.push_back(dim >= 0 ? StrCat(dim) : named ? internal::Printable(spec.symbols[axis]) : "?");
  }
  return StrCat(spec.dtype, "[", internal::Join(axes, ","), "]");
}

std::string internal::OutputName(const std::string& name, size_t output) {
  return output == 0 || name.empty() ? name : StrCat(name, ":", output);
}

Value Program::NewValue(std::string name) {
  const Value value{static_cast<int>(data_.names.size())};
  data_.names.push_back(name.empty() ? StrCat("%", value.id) : std::move(name));
  return value;
}

void Program::Check(Value value) const {
  OARLOCK_ENFORCE(value.id >= 0 && value.id < std::ssize(data_.names), "value ", value.id,
                  " is not of this program");
}

Value Program::Input(InputSpec spec) {
  OARLOCK_ENFORCE(
      spec.symbols.empty() || (spec.dims && std::ssize(spec.symbols) == spec.dims->size()),
      "input ", internal::Quoted(spec.name), " needs one symbol for each axis, or none");
  if (spec.default_value.defined()) spec.default_value = AsDefaultValue(spec.default_value);
  data_.inputs.push_back(NewValue(spec.name));
  inputs_.push_back(std::move(spec));
  return data_.inputs.back();
}

Value Program::Constant(const Tensor& tensor, std::string name) {
  OARLOCK_ENFORCE(tensor.defined(), "constant ", internal::Quoted(name), " is not defined");
  return data_.constants.emplace_back(NewValue(std::move(name)), tensor.AsConstant()).first;
}

Value Program::Add(const Op& op, std::vector<Value> inputs, const std::string& name) {
  OARLOCK_ENFORCE(op.model().arity().outputs == 1, op.name(), " has several outputs: use AddMany");
  return AddMany(op, std::move(inputs), name)[0];
}

std::vector<Value> Program::AddMany(const Op& op, std::vector<Value> inputs,
                                    const std::string& name) {
  internal::CheckArity(op, inputs.size());
  for (const Value input : inputs) Check(input);
  std::vector<Value> outputs(op.model().arity().outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = NewValue(internal::OutputName(name, i));
  }
  data_.nodes.push_back({op, std::move(inputs), outputs});
  return outputs;
}

void Program::Rename(Value value, std::string name) {
  Check(value);
  data_.names[value.id] = std::move(name);
}

Value Program::Find(std::string_view name) const {
  const auto output = std::ranges::find(output_names_, name);
  if (output != output_names_.end()) return data_.outputs[output - output_names_.begin()];
  const int64_t count = std::ranges::count(data_.names, name);
  OARLOCK_ENFORCE(count == 1, count, " values are named ", internal::Quoted(name));
  return {static_cast<int>(std::ranges::find(data_.names, name) - data_.names.begin())};
}

void Program::MakeInput(Value constant) {
  Check(constant);
  const auto found = std::ranges::find(data_.constants, constant, &std::pair<Value, Tensor>::first);
  const std::string& name = data_.names[constant.id];
  OARLOCK_ENFORCE(found != data_.constants.end(), internal::Quoted(name), " is not a constant");
  const Tensor& tensor = found->second;
  inputs_.push_back({name, tensor.dtype(), tensor.dims(), {}, AsDefaultValue(tensor)});
  data_.inputs.push_back(constant);
  data_.constants.erase(found);
}

void Program::MakeConstant(std::string_view input, const Tensor& tensor) {
  const auto spec = std::ranges::find(inputs_, input, &InputSpec::name);
  OARLOCK_ENFORCE(spec != inputs_.end(), "the program has no input ", internal::Quoted(input));
  OARLOCK_ENFORCE(tensor.defined() && tensor.dtype() == spec->dtype, "input ",
                  internal::Quoted(input), " must be ", *spec);
  const auto value = data_.inputs.begin() + (spec - inputs_.begin());
  data_.constants.emplace_back(*value, tensor.AsConstant());
  data_.inputs.erase(value);
  inputs_.erase(spec);
}

void Program::Output(std::string name, Value value) {
  Check(value);
  output_names_.push_back(std::move(name));
  data_.outputs.push_back(value);
}

}  // namespace oarlock
