#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_NODE_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_NODE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/onnx/reader/model.h"

namespace oarlock::internal {

// What a converter sees of a node, and how it adds ops. Values come from a model, so every index is
// checked.
class OnnxNode {
 public:
  // `operands` are the node's inputs, and then its captures.
  OnnxNode(const NodeDef& def, std::vector<std::optional<Value>> operands, LowerBuilder& b)
      : def_(def), operands_(std::move(operands)), outputs_(def.outputs.size()), b_(b) {}

  // Runs the converter, and returns the outputs that are wanted.
  std::vector<Value> Convert();

  const NodeDef& def() const { return def_; }
  int opset() const { return def_.opset; }
  bool Has(std::string_view attribute) const { return def_.attributes.contains(attribute); }
  template <class T>
  T Get(std::string_view attribute, T value = {}) const {
    const auto found = def_.attributes.find(attribute);
    if (found != def_.attributes.end()) found->second.Get(value);
    return value;
  }

  size_t num_inputs() const { return def_.inputs.size(); }
  bool has(size_t input) const { return input < num_inputs() && operands_[input].has_value(); }
  Value in(size_t input) const;
  std::vector<Value> given() const;
  // Of input 0 by default.
  const TensorType& type(Value value) const { return b_.type(value); }
  DType dtype(size_t input = 0) const { return type(in(input)).dtype; }
  const Dims& dims(size_t input = 0) const { return type(in(input)).dims; }
  int rank(size_t input = 0) const { return dims(input).size(); }
  int64_t dim(size_t input, int64_t axis) const {
    return dims(input)[NormalizeAxis(axis, rank(input))];
  }
  // The attribute, as an axis of input 0 that is not negative.
  int Axis(int fallback) const { return NormalizeAxis(Get<int64_t>("axis", fallback), rank()); }
  const Tensor* constant(size_t input) const { return b_.constant(in(input)); }

  // The elements of an input on which a shape depends. See LowerBuilder::Known.
  std::vector<int64_t> Ints(size_t input);
  std::vector<double> Floats(size_t input);
  // The same for an input with one element.
  int64_t Int(size_t input);
  double Float(size_t input);
  // A list that older opsets hold in an attribute, and newer ones in an input. It may be neither.
  Dims List(std::string_view attribute, size_t input);

  template <std::same_as<Value>... Values>
  Value operator()(const Op& op, Values... operands) {
    return b_.Add(op, {operands...});
  }
  Value operator()(const Op& op, std::vector<Value> operands) {
    return b_.Add(op, std::move(operands));
  }
  LowerBuilder& builder() { return b_; }

  Value Scalar(DType dtype, double value) { return b_.Constant(ScalarTensor(dtype, value)); }
  Value Like(Value like, double value) { return Scalar(type(like).dtype, value); }
  Value Full(DType dtype, const Dims& dims, double value);
  // 0, 1, ..., count - 1 in i64, followed by `trailing` axes of size 1.
  Value Iota(int64_t count, int trailing = 0);
  Value As(DType dtype, Value value);
  // The dtype in which to compute with the node's floats: f64 if one of them is, and else f32.
  DType WorkingDType() const;
  // Runs a converter with all 16-bit floats widened, and rounds its outputs to the dtype of input
  // 0. A node that becomes several ops so rounds once, and cannot overflow on the way.
  Value InF32(Converter convert);
  Value Shaped(Value value, const Dims& dims);
  // The indices from `start` up to `end` on one axis.
  Value Part(Value value, int axis, int64_t start, int64_t end);
  // Adds a graph that an attribute holds, and returns its outputs.
  std::vector<Value> Inline(const std::string& attribute);

  // For the outputs after the first.
  bool wants(size_t output) const {
    return output < outputs_.size() && !def_.outputs[output].empty();
  }
  void Set(size_t output, Value value);
  // Sets them all, and returns the first.
  Value SetAll(const std::vector<Value>& values);

 private:
  Tensor Known(size_t input);
  void RequireOne(size_t input) const;

  const NodeDef& def_;
  std::vector<std::optional<Value>> operands_;
  std::vector<Value> outputs_;
  LowerBuilder& b_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_NODE_H_
