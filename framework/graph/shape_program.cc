#include "oarlock/framework/graph/shape_program.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <cstring>

namespace oarlock::internal {

bool Same(const Tensor& a, const Tensor& b) {
  if (!Same(a.desc(), b.desc())) return false;
  if (a.size() == 0 || TensorAccess::Data(a) == TensorAccess::Data(b)) return true;
  // Large constants are weights, which are told apart by where they lie.
  return a.size() <= kMostFoldedGrowth &&
         std::memcmp(a.ToRowMajor().raw(), b.ToRowMajor().raw(), a.size() * SizeOf(a.dtype())) == 0;
}

Rebinder::Rebinder(const ShapeProgram& program, Binding from, const LoweringContext& context)
    : program_(program),
      context_(context),
      binding_(std::move(from)),
      settled_(program.dependents.size()),
      states_(program.rules.size()) {
  Require(program.complete);
}

void Rebinder::Change(AnyVariable variable, std::shared_ptr<const void> value) {
  replaced_.push_back(std::exchange(binding_.varying_[variable.id], std::move(value)));
  for (const int rule : program_.dependents[variable.id]) {
    if (states_[rule] == State::kRunning) continue;
    // An earlier rule has kept the old value, so the two were equal only by chance.
    Require(rule >= next_);
    states_[rule] = State::kDue;
  }
}

void Rebinder::RunUpTo(int end) {
  while (next_ < end) {
    const auto due = std::find(states_.begin() + next_, states_.begin() + end, State::kDue);
    next_ = static_cast<int>(due - states_.begin());
    if (next_ == end) return;
    *due = State::kRunning;
    program_.rules[next_++](*this);
    *due = State::kIdle;
  }
}

Binding Rebinder::Finish() && {
  RunUpTo(static_cast<int>(states_.size()));
  return std::move(binding_);
}

size_t ShapeRecorder::Hash::operator()(const OpKey& key) const { return absl::HashOf(key); }

int ShapeRecorder::Reserve() {
  program_.rules.emplace_back();
  return num_rules() - 1;
}

void ShapeRecorder::Define(int index, std::span<const AnyVariable> variables, Rule rule) {
  program_.rules[index] = std::move(rule);
  for (const AnyVariable variable : variables) {
    if (!variable.varies) continue;
    std::vector<int>& dependents = program_.dependents[variable.id];
    if (dependents.empty() || dependents.back() != index) dependents.push_back(index);
  }
}

OpKey ShapeRecorder::KeyFor(const TensorType& type, bool /*varies*/) {
  OpKey key;
  key.Reset(typeid(TensorType));
  key.Add(type.dtype, type.dims);
  return key;
}

OpKey ShapeRecorder::KeyFor(const TensorDesc& desc, bool /*varies*/) {
  OpKey key;
  key.Reset(typeid(TensorDesc));
  const Block block = desc.layout.block();
  key.Add(desc.dtype, desc.dims, desc.layout.strides(), block.axis, block.size);
  return key;
}

OpKey ShapeRecorder::KeyFor(const Tensor& constant, bool varies) {
  OpKey key = KeyFor(constant.desc(), varies);
  if (constant.size() <= (varies ? kMostFoldedGrowth : kSmallConstant)) {
    key.Add(std::span(constant.ToRowMajor().raw(), constant.size() * SizeOf(constant.dtype())));
  } else {
    key.Add(TensorAccess::ConstantId(constant));
  }
  return key;
}

}  // namespace oarlock::internal
