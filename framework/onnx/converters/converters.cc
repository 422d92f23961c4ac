// Assembles the table of converters, and implements the helpers that they share.

#include "oarlock/framework/onnx/converters/converters.h"

#include <limits>

#include "oarlock/framework/onnx/converters/attention.h"
#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/logic.h"
#include "oarlock/framework/ops/tensor/pad.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock::internal {
namespace {

const Converters& AllConverters() {
  static const Converters converters = [] {
    Converters all = {{"Einsum", InF32<ConvertEinsum>}};
    for (const auto family : {AttentionConverters,
                              ControlConverters,
                              GeneratorConverters,
                              IndexConverters,
                              LossConverters,
                              MathConverters,
                              MicrosoftAttentionConverters,
                              MicrosoftFusedConverters,
                              MicrosoftQuantizedConverters,
                              SequenceConverters,
                              SignalConverters,
                              StatefulConverters,
                              StorageConverters,
                              VisionConverters,
                              NetworkConverters,
                              NormConverters,
                              QuantizedConverters,
                              RecurrentConverters,
                              ReduceConverters,
                              ShapeConverters}) {
      all.merge(family());
    }
    return all;
  }();
  return converters;
}

}  // namespace

Converter FindConverter(std::string_view op_type) {
  const auto found = AllConverters().find(op_type);
  return found == AllConverters().end() ? nullptr : found->second;
}

std::vector<std::string> ConvertedOps() {
  std::vector<std::string> names = {"Constant"};
  for (const auto& entry : AllConverters()) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

std::string UnsupportedFeatureOf(const NodeDef& node) {
  const auto is = [&](std::string_view name, const Attribute& value) {
    const auto found = node.attributes.find(name);
    return found != node.attributes.end() && found->second == value;
  };
  const bool more_outputs = std::any_of(node.outputs.begin() + 1, node.outputs.end(),
                                        [](const std::string& name) { return !name.empty(); });
  if (node.op_type == "BatchNormalization" && node.opset < 14 && more_outputs) return "statistics";
  for (size_t i = 1; i < std::min<size_t>(node.outputs.size(), 3); ++i) {
    if (node.op_type.starts_with("com.microsoft.Skip") && !node.outputs[i].empty())
      return "statistics";
  }
  if (node.op_type == "TfIdfVectorizer" && node.attributes.contains("pool_strings"))
    return "strings";
  if (node.op_type.starts_with("com.microsoft.")) {
    if (std::string feature = UnsupportedAttentionFeature(node); !feature.empty()) return feature;
  }
  if (node.op_type == "com.microsoft.MatMulNBits") {
    if (node.inputs.size() > 4 && !node.inputs[4].empty()) return "g_idx";
    if (node.attributes.contains("weight_prepacked") && !is("weight_prepacked", 0))
      return "weights that are packed for a GPU";
  }
  return "";
}

NodeDef NewestNode(std::string_view op_type, size_t inputs, size_t outputs,
                   AttributeMap attributes) {
  NodeDef node{.op_type = std::string(op_type),
               .opset = std::numeric_limits<int>::max(),
               .attributes = std::move(attributes)};
  for (size_t i = 0; i < inputs; ++i) node.inputs.push_back(StrCat("input ", i));
  for (size_t i = 0; i < outputs; ++i) node.outputs.push_back(OutputName(node.op_type, i));
  return node;
}

Value ConvertAs(ImportedNode& n, std::string_view op_type, const std::vector<Value>& inputs,
                AttributeMap attributes) {
  const NodeDef def = NewestNode(op_type, inputs.size(), 1, std::move(attributes));
  const Converter converter = FindConverter(op_type);
  return ImportedNode(def, {inputs.begin(), inputs.end()}, n.builder()).Convert(converter)[0];
}

Op WithAttributes(const ImportedNode& n, const Op& op,
                  const std::map<std::string_view, std::string_view>& renamed) {
  const AttributeMap known = op.attributes();
  AttributeMap given;
  for (const auto& [name, value] : n.def().attributes) {
    const std::string_view ours = renamed.contains(name) ? renamed.at(name) : name;
    if (known.contains(ours) && value != Attribute("")) given.emplace(ours, value);
  }
  return op.With(given);
}

Op WithWindow(const ImportedNode& n, const Op& op) {
  // Oarlock's ops also accept one pad for each axis, but ONNX requires two.
  const Dims pads = n.Get<Dims>("pads");
  OARLOCK_ENFORCE(pads.empty() || pads.size() == 2 * (n.rank() - 2), "pads ", pads,
                  " do not fit rank ", n.rank());
  const Op windowed = WithAttributes(n, op, {{"group", "groups"}, {"kernel_shape", "kernel"}});
  // Some exporters write SAME for SAME_UPPER. It must not become Paddle's SAME, which ignores
  // dilations.
  const bool same = n.Get<std::string>("auto_pad") == "SAME";
  return same ? windowed.With({{"auto_pad", "SAME_UPPER"}}) : windowed;
}

Value Times(ImportedNode& n, Value x, double factor) {
  if (factor == 1) return x;
  const DType dtype = n.type(x).dtype;
  if (IsFloat(dtype)) return n(Scale{.scale = factor}, x);
  // A small whole factor is applied exactly, in the integer dtype. Any other goes through f64.
  if (std::abs(factor) < 128 && factor == std::round(factor))
    return n(Mul{}, x, n.As(dtype, n.Scalar(DType::kI64, factor)));
  return n.As(dtype, n(Scale{.scale = factor}, n.As(DType::kF64, x)));
}

Value PlusOptional(ImportedNode& n, Value x, size_t input) {
  return n.has(input) ? n(Add{}, x, n.in(input)) : x;
}

DType DTypeAttribute(const ImportedNode& n, std::string_view attribute, DType fallback) {
  const auto code = n.Get<int64_t>(attribute);
  return code == 0 ? fallback : DTypeOfOnnx(code);
}

Value MoveAxis(ImportedNode& n, Value x, int64_t from, int64_t to) {
  const int rank = n.type(x).rank();
  from = NormalizeAxis(from, rank);
  to = NormalizeAxis(to, rank);
  if (from == to) return x;
  Dims order = MoveToEnd(Dims::Iota(rank), from);
  std::rotate(order.begin() + to, order.end() - 1, order.end());
  return n(Transpose{order}, x);
}

Value WithLength(ImportedNode& n, Value x, int64_t axis, int64_t length) {
  const Dims dims = n.type(x).dims;
  const int along = NormalizeAxis(axis, dims.size());
  OARLOCK_ENFORCE(length >= 0, "a length is negative");
  if (length <= dims[along]) return n.Sliced(x, along, 0, length);
  Pad pad{std::vector<int64_t>(2 * dims.size())};
  pad.pads[dims.size() + along] = length - dims[along];
  return n(pad, x);
}

Value ZeroMasked(ImportedNode& n, std::optional<Value> mask, Value x) {
  return mask ? n(Where{}, *mask, n.Like(x, 0), x) : x;
}

Value SafeDivisor(ImportedNode& n, Value largest) {
  const Value finite = n(Less{}, largest, n.Like(largest, std::numeric_limits<double>::infinity()));
  const Value usable = n(BitwiseAnd{}, finite, n(Greater{}, largest, n.Like(largest, 0)));
  return n(Where{}, usable, largest, n.Like(largest, 1));
}

}  // namespace oarlock::internal
