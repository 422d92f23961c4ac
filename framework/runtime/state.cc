#include "oarlock/framework/runtime/state.h"

#include <algorithm>

#include "oarlock/framework/runtime/plan.h"
#include "oarlock/layout/copy.h"

namespace oarlock {

using internal::Quoted;
using internal::TensorAccess;

State::State(const Program& program, const std::vector<std::pair<std::string, std::string>>& ties) {
  const std::vector<std::string>& outputs = program.output_names();
  const std::vector<InputSpec>& inputs = program.inputs();
  for (const auto& [output, input] : ties) {
    const auto from = std::ranges::find(outputs, output);
    const auto to = std::ranges::find(inputs, input, &InputSpec::name);
    OARLOCK_ENFORCE(from != outputs.end(), "the program has no output ", Quoted(output));
    OARLOCK_ENFORCE(to != inputs.end(), "the program has no input ", Quoted(input));
    Add(program, from - outputs.begin(), to - inputs.begin());
  }
}

State State::OfIndices(const Program& program, const std::vector<std::pair<size_t, size_t>>& ties) {
  State state;
  for (const auto& [output, input] : ties) state.Add(program, output, input);
  return state;
}

void State::Add(const Program& program, size_t output, size_t input) {
  OARLOCK_ENFORCE(output < program.output_names().size(), "the program has no output ", output);
  OARLOCK_ENFORCE(input < program.inputs().size(), "the program has no input ", input);
  const Tie tie{static_cast<int>(output), static_cast<int>(input), program.inputs()[input].name};
  OARLOCK_ENFORCE(std::ranges::count(ties_, tie.output, &Tie::output) == 0, "output ",
                  Quoted(program.output_names()[output]), " is tied twice");
  OARLOCK_ENFORCE(std::ranges::count(ties_, tie.input, &Tie::input) == 0, "input ",
                  Quoted(tie.input_name), " is tied twice");
  ties_.push_back(tie);
}

Tensor State::Get(const std::string& input) const {
  const auto tie = std::ranges::find(ties_, input, &Tie::input_name);
  OARLOCK_ENFORCE(tie != ties_.end(), "no output is tied to ", Quoted(input));
  return Get(tie->input);
}

Tensor State::Get(size_t input) const {
  const auto tie =
      std::ranges::find_if(ties_, [&](const Tie& t) { return std::cmp_equal(t.input, input); });
  OARLOCK_ENFORCE(tie != ties_.end(), "no output is tied to input ", input);
  OARLOCK_ENFORCE(tie->value.defined(), "no run has given a value for ", Quoted(tie->input_name),
                  " yet");
  return tie->value.CopyTo(Layout::RowMajor(tie->value.dims()));
}

std::vector<int> State::KeptOutputs(const Program& program) const {
  std::vector<int> kept;
  kept.reserve(ties_.size());
  for (const Tie& tie : ties_) {
    OARLOCK_ENFORCE(tie.output < std::ssize(program.output_names()) &&
                        tie.input < std::ssize(program.inputs()) &&
                        program.inputs()[tie.input].name == tie.input_name,
                    "the state was made for another program");
    kept.push_back(tie.output);
  }
  return kept;
}

void State::Supply(std::vector<const Tensor*>& inputs) const {
  for (const Tie& tie : ties_) {
    if (inputs[tie.input] == nullptr && tie.value.defined()) inputs[tie.input] = &tie.value;
  }
}

// Appending writes only beyond the old value, so a run that fails leaves the state as it was.
void State::LendBuffers(const internal::Plan& plan, const std::vector<const Tensor*>& inputs,
                        std::vector<Tensor>& outputs) const {
  for (const Tie& tie : ties_) {
    const auto appending = plan.executable->appending.find(tie.output);
    if (appending == plan.executable->appending.end() || !tie.buffer.defined()) continue;
    const Tensor& old = *inputs[appending->second.input];
    const TensorDesc& grown = plan.DescOfOutput(tie.output);
    if (old.raw() == tie.value.raw() && internal::Same(old.desc(), tie.value.desc()) &&
        grown.layout == old.layout() &&
        std::ranges::equal(grown.dims, tie.buffer.dims(), std::less_equal())) {
      outputs[tie.output] = TensorAccess::View(tie.buffer, grown);
    }
  }
}

void State::Update(const internal::Plan& plan, std::vector<Tensor>& outputs) {
  // A value that has outgrown its buffer moves to one with room for twice as much. All the memory
  // is allocated first, so that the state changes either wholly or not at all.
  std::vector<Tensor> buffers(ties_.size());
  for (size_t i = 0; i < ties_.size(); ++i) {
    Tensor& value = outputs[ties_[i].output];
    const auto appending = plan.executable->appending.find(ties_[i].output);
    if (appending == plan.executable->appending.end()) continue;
    buffers[i] = ties_[i].buffer;
    if (buffers[i].defined() && buffers[i].raw() == value.raw()) continue;
    Dims room = value.dims();
    room[appending->second.axis] *= 2;
    buffers[i] = Tensor::Empty(value.dtype(), room);
    internal::LayoutCopy(value.desc(), buffers[i].layout(), SizeOf(value.dtype()))(
        value.raw(), buffers[i].mutable_raw());
    value = TensorAccess::View(buffers[i], {value.desc().type(), buffers[i].layout()});
  }
  for (size_t i = 0; i < ties_.size(); ++i) {
    ties_[i].value = std::exchange(outputs[ties_[i].output], {});
    ties_[i].buffer = std::move(buffers[i]);
  }
}

}  // namespace oarlock
