// Implements ImportedNode.

#include "oarlock/framework/onnx/converters/node.h"

#include <algorithm>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/math/cumulative.h"
#include "oarlock/framework/ops/tensor/cast.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock::internal {

std::vector<Value> ImportedNode::Convert(Converter converter) {
  Set(0, converter(*this));
  std::vector<Value> wanted;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!wants(i)) continue;
    OARLOCK_ENFORCE(outputs_[i].id >= 0, "it has no output ", i);
    wanted.push_back(outputs_[i]);
  }
  return wanted;
}

std::string ImportedNode::Choice(std::string_view attribute,
                                 const std::vector<std::string>& choices) const {
  std::string value = Get(attribute, choices[0]);
  OARLOCK_ENFORCE(std::ranges::count(choices, value) > 0, Quoted(attribute), " is ", Quoted(value));
  return value;
}

Value ImportedNode::in(size_t input) const {
  OARLOCK_ENFORCE(has(input), "input ", input, " is missing");
  return *operands_[input];
}

std::vector<Value> ImportedNode::given() const {
  std::vector<Value> values;
  for (size_t i = 0; i < num_inputs(); ++i) {
    if (has(i)) values.push_back(in(i));
  }
  return values;
}

Tensor ImportedNode::Known(size_t input) {
  // The longest valid lists are pads, with two values for each axis, and Split's sizes, with one
  // for each output.
  const int64_t most = std::max<int64_t>(2 * kMaxRank, std::ssize(outputs_));
  OARLOCK_ENFORCE(NumElements(dims(input)) <= most, "input ", input, " must be a short list");
  return b_.Known(in(input));
}

std::vector<int64_t> ImportedNode::Ints(size_t input) {
  OARLOCK_ENFORCE(!IsFloat(dtype(input)), "input ", input, " must hold integers");
  const Tensor known = Known(input);
  if (known.dtype() == DType::kI64) return known.ToVector<int64_t>();
  std::vector<int64_t> values;
  for (const double value : ToDoubles(known)) values.push_back(Saturated<int64_t>(value));
  return values;
}

std::vector<int64_t> ImportedNode::LongList(size_t input) {
  OARLOCK_ENFORCE(dtype(input) == DType::kI64 || dtype(input) == DType::kI32, "input ", input,
                  " must be i32 or i64");
  const Tensor known = b_.Known(in(input));
  if (known.dtype() == DType::kI64) return known.ToVector<int64_t>();
  return {known.data<int32_t>(), known.data<int32_t>() + known.size()};
}

std::vector<double> ImportedNode::Floats(size_t input) { return ToDoubles(Known(input)); }

void ImportedNode::RequireOne(size_t input) const {
  OARLOCK_ENFORCE(NumElements(dims(input)) == 1, "input ", input, " must have one element");
}

int64_t ImportedNode::Int(size_t input) {
  RequireOne(input);
  return Ints(input)[0];
}

double ImportedNode::Float(size_t input) {
  RequireOne(input);
  return Floats(input)[0];
}

Dims ImportedNode::List(std::string_view attribute, size_t input) {
  if (!has(input)) return Get<Dims>(attribute);
  const std::vector<int64_t> values = Ints(input);
  return {values.begin(), values.end()};
}

Value ImportedNode::Iota(int64_t count, int trailing) {
  return b_.Add(CumSum{.axis = 0, .exclusive = true},
                {Full(DType::kI64, Concatenate({count}, Dims::Filled(trailing, 1)), 1)});
}

Value ImportedNode::As(DType dtype, Value value) {
  return type(value).dtype == dtype ? value : b_.Add(Cast{dtype}, {value});
}

DType ImportedNode::WorkingDType() const {
  OARLOCK_ENFORCE(IsFloat(dtype()), "input 0 must hold floats");
  for (const Value value : given()) {
    if (type(value).dtype == DType::kF64) return DType::kF64;
  }
  return DType::kF32;
}

Value ImportedNode::InF32(Converter convert) {
  const DType narrow = dtype();
  if (!IsHalf(narrow)) return convert(*this);
  for (std::optional<Value>& operand : operands_) {
    if (operand) operand = Widened(b_, *operand);
  }
  Set(0, convert(*this));
  for (Value& output : outputs_) {
    if (output.id >= 0) output = As(narrow, output);
  }
  return outputs_[0];
}

Value ImportedNode::Reshaped(Value value, const Dims& dims) {
  return type(value).dims == dims ? value : ReshapeTo(b_, value, dims);
}

Value ImportedNode::Sliced(Value value, int axis, int64_t start, int64_t end) {
  return b_.Add(Slice{{start}, {end}, {axis}}, {value});
}

void ImportedNode::Set(size_t output, Value value) {
  if (output < outputs_.size()) outputs_[output] = value;
}

Value ImportedNode::SetAll(const std::vector<Value>& values) {
  OARLOCK_ENFORCE(values.size() == outputs_.size(), "it gives ", values.size(), " outputs, not ",
                  outputs_.size());
  outputs_ = values;
  return values[0];
}

}  // namespace oarlock::internal
