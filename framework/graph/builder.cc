#include "oarlock/framework/graph/builder.h"

#include <algorithm>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/random.h"
#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock::internal {
namespace {

// Runs an op that has no kernel for 16-bit floats in f32. Its results are rounded at once, so that
// every reader sees the same value, and sees an overflow.
std::vector<Value> AddWidened(OpBuilder& b, const Op& op, std::vector<Value> inputs,
                              const std::vector<TensorType>& types) {
  for (Value& input : inputs) input = Widened(b, input);
  std::vector<Value> results = b.AddMany(op, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsHalf(types[i].dtype)) results[i] = b.Add(Cast{types[i].dtype}, {results[i]});
  }
  return results;
}

}  // namespace

// What one op's Lower sees. The ops that it adds are named after that op.
class GraphBuilder::Lowering final : public LowerBuilder {
 public:
  Lowering(GraphBuilder& builder, const std::vector<Value>& values, const std::string& name)
      : builder_(builder), values_(values), name_(name) {
    for (const Value value : values) inputs_.Add(type(value), builder.graph_[value].constant);
  }

  const Inputs& inputs() const override { return inputs_; }
  Value in(int i) const override { return values_.at(i); }
  const TensorType& type(Value value) const override { return builder_.graph_[value].type; }
  const Tensor* constant(Value value) const override { return builder_.graph_.Constant(value); }
  Tensor Known(Value value) override {
    const int question = builder_.questions_++;
    if (const Tensor* known = constant(value)) return known->ToRowMajor();
    if (type(value).dims.Contains(0)) return Tensor::Empty(type(value).dtype, type(value).dims);
    const Answers* answers = builder_.answers_;
    if (answers == nullptr || !answers->contains(question)) throw ValueNeeded(value, question);
    return answers->at(question);
  }
  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) override {
    return builder_.AddCanonical(op, inputs, StrCat(name_, "/", added_++));
  }
  Value Constant(const Tensor& tensor) override {
    return builder_.AddConstant(tensor, StrCat(name_, "/", added_++));
  }
  GraphBuilder& graph_builder() override { return builder_; }

 private:
  GraphBuilder& builder_;
  const std::vector<Value>& values_;
  const std::string& name_;
  Inputs inputs_;
  int added_ = 0;
};

void CheckSize(const TensorType& type, int64_t max_tensor_bytes) {
  const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
  OARLOCK_ENFORCE(bytes <= max_tensor_bytes, type, " takes ", bytes,
                  " bytes, more than max_tensor_bytes, which is ", max_tensor_bytes);
}

void GraphBuilder::CheckSource(const Tensor& tensor, const std::string& name) const {
  try {
    CheckSize(tensor.desc().type(), max_tensor_bytes_);
  } catch (const Error& error) {
    Fail(error.code(), Quoted(name), ": ", error.what());
  }
}

Value GraphBuilder::AddInput(const Tensor& example, std::string name) {
  CheckSource(example, name);
  return graph_.AddInput(example.desc().type(), std::move(name),
                         example.is_constant() ? example : Tensor());
}

Value GraphBuilder::AddConstant(const Tensor& tensor, std::string name) {
  CheckSource(tensor, name);
  return graph_.AddConstant(tensor, std::move(name));
}

std::vector<Value> GraphBuilder::AddCanonical(const Op& op, const std::vector<Value>& inputs,
                                              const std::string& name) {
  CheckArity(op, inputs.size());
  const int first_new = graph_.num_values();
  const auto named = [&](const std::vector<Value>& results) {
    OARLOCK_ENFORCE(std::ssize(results) == op.model().arity().outputs,
                    "Lower and kArity disagree on the number of outputs");
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].id >= first_new) graph_.Rename(results[i], OutputName(name, i));
    }
    return results;
  };

  // 1. The op may lower itself to other ops, which come through here in their turn.
  Lowering lowering(*this, inputs, name);
  const auto taped = std::ssize(tape_);
  if (std::vector<Value> results = op.model().Lower(lowering); !results.empty()) {
    // An op that has a Grad and no kernel stands on the tape for all that it was lowered to. Its
    // results must be values of their own, since it may have passed an input on.
    if (op.model().has_gradient() &&
        (!registry_.HasOp(op.name()) || registry_.Kernels(op.name()).empty())) {
      for (Value& result : results) result = ReshapeTo(lowering, result, graph_[result].type.dims);
      tape_.erase(tape_.begin() + taped, tape_.end());
      tape_.push_back({op, inputs, results});
    }
    return named(results);
  }

  // 2. An NHWC op becomes its NCHW form between two views.
  if (op.model().channels_last()) return named(LowerDataFormat(op, lowering));

  // 3. The op is canonical now, and gives the types of its outputs.
  const std::vector<TensorType> types = op.model().Infer(lowering.inputs());
  OARLOCK_ENFORCE(!types.empty() && std::ssize(types) == op.model().arity().outputs,
                  "Infer and kArity disagree on the number of outputs");
  for (const TensorType& type : types) CheckSize(type, max_tensor_bytes_);

  // 4. It runs in f32 if it has no kernel for its 16-bit floats.
  const DType dtype = inputs.empty() ? DType::kF32 : graph_[inputs[0]].type.dtype;
  if (IsHalf(dtype) && !HasKernel(registry_, op.name(), dtype) &&
      HasKernel(registry_, op.name(), DType::kF32)) {
    return named(AddWidened(lowering, op, inputs, types));
  }

  // 5. It becomes a constant if it can, and else a node. The tape gets it either way.
  const Tensor folded = Fold(op, inputs, types[0]);
  std::vector<Value> outputs = folded.defined() ? std::vector{graph_.AddConstant(folded, name)}
                                                : graph_.AddNode(op, inputs, types, name).outputs;
  tape_.push_back({op, inputs, outputs});
  return outputs;
}

Tensor GraphBuilder::Fold(const Op& op, const std::vector<Value>& inputs,
                          const TensorType& output) const {
  const auto known = [&](Value input) { return graph_[input].constant.defined(); };
  if (!fold_ || !std::ranges::all_of(inputs, known)) return {};
  // 8-bit weights stay as they are for the int8 patterns. The planner folds those that none took.
  if (op.TryAs<Dequantize>() != nullptr && output.rank() >= 2 &&
      Is8Bit(graph_[inputs[0]].type.dtype)) {
    return {};
  }
  std::vector<Tensor> constants;
  constants.reserve(inputs.size());
  for (const Value input : inputs) constants.push_back(graph_[input].constant);
  return fold_(op, constants, output);
}

std::vector<Value> GraphBuilder::Add(const Op& op, std::vector<Value> inputs,
                                     const std::string& name) {
  for (Value& input : inputs) input = graph_.Current(input);
  try {
    return AddCanonical(op, inputs, name);
  } catch (const Error& error) {
    constexpr size_t kMostShown = 8;
    std::vector<std::string> types;
    for (size_t i = 0; i < inputs.size() && i <= kMostShown; ++i)
      types.push_back(i < kMostShown ? ToString(graph_[inputs[i]].type) : "...");
    Fail(error.code(), op.name(), " ", Quoted(name), " on ", Join(types), ": ", error.what());
  }
}

Value GraphBuilder::NumberOfRun() {
  if (!run_counter_.number) {
    const Value first = AddConstant(ScalarTensor(DType::kI64, 0), "first run");
    run_counter_.number = Add(RunNumber{run_counter_.count}, {first}, "run")[0];
  }
  return *run_counter_.number;
}

}  // namespace oarlock::internal
