// From ONNX's ops to Oarlock's. Every difference between opsets ends here.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// A value of the model, with what is known of it before any shape is.
struct OnnxValue {
  Value value;
  std::optional<DType> dtype;  // Unset downstream of something unsupported.
  Tensor constant;
};

// One node, already checked against its schema, and the program that it goes into.
class OnnxNode {
 public:
  virtual int opset() const = 0;
  virtual const AttributeMap& attributes() const = 0;
  // An optional input that was left out is unset.
  virtual const std::vector<std::optional<OnnxValue>>& inputs() const = 0;

  // The result has the dtype of the first operand, unless one is given.
  virtual OnnxValue Add(const Op& op, const std::vector<OnnxValue>& operands,
                        std::optional<DType> dtype = std::nullopt) = 0;
  virtual OnnxValue Constant(const Tensor& tensor) = 0;

  bool has(size_t input) const { return input < inputs().size() && inputs()[input].has_value(); }
  const OnnxValue& in(size_t input) const {
    OARLOCK_ENFORCE(has(input), "input ", input, " is missing");
    return *inputs()[input];
  }

  template <class T>
  T Get(std::string_view name, T value = {}) const {
    const auto found = attributes().find(name);
    if (found != attributes().end()) found->second.Get(value);
    return value;
  }

 protected:
  ~OnnxNode() = default;
};

// Returns the node's first output. Throws kUnsupported with the name of what is missing.
using Converter = OnnxValue (*)(OnnxNode&);

// Null if the op has none.
Converter FindConverter(std::string_view op_type);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_H_
