// ImportedNode, the interface against which converters are written.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_NODE_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_NODE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/onnx/reader/model.h"
#include "oarlock/framework/ops/building.h"

namespace oarlock::internal {

// Gives a converter a node's attributes and inputs, and adds ops on its behalf. For example,
// `n(Add{}, n.in(0), n.in(1))` adds the first two inputs. The model is untrusted, so every access
// to an input is checked, and throws if the input is missing.
class ImportedNode {
 public:
  // `operands` holds the node's inputs, followed by its captures.
  ImportedNode(const NodeDef& def, std::vector<std::optional<Value>> operands, LowerBuilder& b)
      : def_(def), operands_(std::move(operands)), outputs_(def.outputs.size()), b_(b) {}

  // Runs the node's converter, and returns the outputs that are wanted.
  std::vector<Value> Convert(Converter converter);

  const NodeDef& def() const { return def_; }
  int opset() const { return def_.opset; }
  bool HasAttribute(std::string_view attribute) const {
    return def_.attributes.contains(attribute);
  }
  // Returns an attribute, or `value` if the node lacks it.
  template <class T>
  T Get(std::string_view attribute, T value = {}) const {
    const auto found = def_.attributes.find(attribute);
    if (found != def_.attributes.end()) found->second.Get(value);
    return value;
  }

  // Returns a string attribute, which must be one of `choices`. The first choice is the default.
  std::string Choice(std::string_view attribute, const std::vector<std::string>& choices) const;

  size_t num_inputs() const { return def_.inputs.size(); }
  // Returns whether an optional input was given.
  bool has(size_t input) const { return input < num_inputs() && operands_[input].has_value(); }
  Value in(size_t input) const;
  // Changes an input, for a converter that then calls another.
  void Replace(size_t input, Value value) { operands_.at(input) = value; }
  // Returns all the inputs that were given, in order.
  std::vector<Value> given() const;
  const TensorType& type(Value value) const { return b_.type(value); }
  // These describe an input, by default the first.
  DType dtype(size_t input = 0) const { return type(in(input)).dtype; }
  const Dims& dims(size_t input = 0) const { return type(in(input)).dims; }
  int rank(size_t input = 0) const { return dims(input).size(); }
  int64_t dim(size_t input, int64_t axis) const {
    return dims(input)[NormalizeAxis(axis, rank(input))];
  }
  // Returns the attribute "axis", or else `fallback`, as a non-negative axis of input 0.
  int Axis(int fallback) const { return NormalizeAxis(Get<int64_t>("axis", fallback), rank()); }
  // Returns an input's elements if it is constant, and otherwise null.
  const Tensor* constant(size_t input) const { return b_.constant(in(input)); }

  // These return the elements of a short input on which a shape depends. If it is not constant, the
  // plan is split so that it is computed first: see LowerBuilder::Known.
  std::vector<int64_t> Ints(size_t input);
  std::vector<double> Floats(size_t input);
  // Works like Ints, for a list of any length.
  std::vector<int64_t> LongList(size_t input);
  // These work like Ints and Floats, for an input that must have one element.
  int64_t Int(size_t input);
  double Float(size_t input);
  // Returns a list that older opsets hold in an attribute and newer ones in an input. It is empty
  // if the node has neither. Pass "" for a list that has no attribute form.
  Dims List(std::string_view attribute, size_t input);

  // These add an op, and return its first output.
  template <std::same_as<Value>... Values>
  Value operator()(const Op& op, Values... operands) {
    return b_.Add(op, {operands...});
  }
  Value operator()(const Op& op, std::vector<Value> operands) {
    return b_.Add(op, std::move(operands));
  }
  LowerBuilder& builder() { return b_; }

  Value Scalar(DType dtype, double value) { return b_.Constant(ScalarTensor(dtype, value)); }
  // Returns a scalar with the dtype of `like`.
  Value Like(Value like, double value) { return Scalar(type(like).dtype, value); }
  Value Full(DType dtype, const Dims& dims, double x) { return Filled(b_, {dtype, dims}, x); }
  // Returns the i64 values 0, 1, ..., count - 1, with `trailing` axes of size 1 after their own.
  Value Iota(int64_t count, int trailing = 0);
  // Casts a value, unless it has that dtype already.
  Value As(DType dtype, Value value);
  // Returns the dtype in which to compute: f64 if any input is f64, and otherwise f32. Throws
  // unless input 0 holds floats.
  DType WorkingDType() const;
  // Runs a converter. If input 0 is a 16-bit float, all such inputs are first widened to f32, and
  // the outputs are rounded back to its dtype. A node that becomes several ops thus rounds only
  // once, and its intermediate values cannot overflow 16 bits.
  Value InF32(Converter convert);
  Value Reshaped(Value value, const Dims& dims);
  // Returns the slice [start, end) of a value along one axis.
  Value Sliced(Value value, int axis, int64_t start, int64_t end);
  // Returns a value that the node's subgraphs read from outside, or nothing if a call of a function
  // left it out.
  std::optional<Value> capture(size_t i) const { return operands_.at(num_inputs() + i); }

  // A converter returns its first output, and passes the others to Set. It may skip those that are
  // not wanted.
  bool wants(size_t output) const {
    return output < outputs_.size() && !def_.outputs[output].empty();
  }
  void Set(size_t output, Value value);
  // Sets all outputs, and returns the first.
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
