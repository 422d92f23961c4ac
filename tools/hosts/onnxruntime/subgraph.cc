// Rebuilds ONNX Runtime's nodes as an ONNX model, and tests whether Oarlock supports a node.

#include "oarlock/tools/hosts/onnxruntime/subgraph.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <stdexcept>

#include "oarlock/tools/hosts/onnxruntime/differences.h"

namespace oarlock::ort {
namespace {

// A constant up to this size may be a shape, an axis or a mode, and so may decide whether a node is
// supported. Larger ones are treated as inputs for that test, which saves copying them.
constexpr size_t kSmallConstantBytes = 1024;

void Write(const Ort::ConstValue& value, onnx::TensorProto& tensor) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (!DlpackType(info.GetElementType()))
    throw std::runtime_error("a constant has a type that Oarlock lacks");
  tensor.set_data_type(info.GetElementType());
  for (const int64_t dim : info.GetShape()) tensor.add_dims(dim);
  tensor.set_raw_data(static_cast<const char*>(value.GetTensorRawData()),
                      value.GetTensorSizeInBytes());
}

void Write(const Ort::ConstOpAttr& given, onnx::AttributeProto& attribute) {
  using Proto = onnx::AttributeProto;
  const auto one = [&]<class T>(Proto::AttributeType type, T value) {
    attribute.set_type(type);
    Ort::ThrowOnError(given.GetValue(value));
    return value;
  };
  const auto many = [&]<class T>(Proto::AttributeType type, std::vector<T> values, auto* field) {
    attribute.set_type(type);
    Ort::ThrowOnError(given.GetValueArray(values));
    field->Add(values.begin(), values.end());
  };
  attribute.set_name(given.GetName());
  switch (given.GetType()) {
    case ORT_OP_ATTR_INT:
      return attribute.set_i(one(Proto::INT, int64_t{}));
    case ORT_OP_ATTR_FLOAT:
      return attribute.set_f(one(Proto::FLOAT, 0.F));
    case ORT_OP_ATTR_STRING:
      return attribute.set_s(one(Proto::STRING, std::string()));
    case ORT_OP_ATTR_INTS:
      return many(Proto::INTS, std::vector<int64_t>(), attribute.mutable_ints());
    case ORT_OP_ATTR_FLOATS:
      return many(Proto::FLOATS, std::vector<float>(), attribute.mutable_floats());
    case ORT_OP_ATTR_STRINGS:
      return many(Proto::STRINGS, std::vector<std::string>(), attribute.mutable_strings());
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(given.GetTensorAttributeAsOrtValue(tensor));
      attribute.set_type(Proto::TENSOR);
      return Write(tensor.GetConst(), *attribute.mutable_t());
    }
    default:
      throw std::runtime_error("attribute " + attribute.name() +
                               " is of a kind that stays with ONNX Runtime");
  }
}

// Returns the value's name, or "" for an optional value that is left out.
std::string NameOf(const Ort::ConstValueInfo& value) {
  return value == nullptr ? "" : value.GetName();
}

// Throws unless the value is a tensor of a type that Oarlock has.
Ort::ConstTensorTypeAndShapeInfo TensorInfo(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR ||
      !DlpackType(type.GetTensorTypeAndShapeInfo().GetElementType()))
    throw std::runtime_error(value.GetName() + " is not a tensor of a type that Oarlock has");
  return type.GetTensorTypeAndShapeInfo();
}

// Returns the oldest opset in which every node has its present meaning. A model whose opset is
// newer than Oarlock knows can then still run, as long as its nodes have not changed.
int64_t OpsetOf(const std::vector<Ort::ConstNode>& nodes) {
  constexpr int64_t kOldestInFull = 7;
  int64_t opset = 1;
  for (const Ort::OperatorSet& set : nodes[0].GetGraph().GetOperatorSets()) {
    if (set.domain.empty()) opset = std::min(set.version, kOldestInFull);
  }
  for (const Ort::ConstNode& node : nodes) {
    if (node.GetDomain().empty()) opset = std::max<int64_t>(opset, node.GetSinceVersion());
  }
  return opset;
}

// Plans the node for dummy inputs of its declared types, since Oarlock finds some unsupported cases
// only when it plans. Throws if the node is refused.
void TryToPlan(const oarlock_session* session, const std::vector<Ort::ConstValueInfo>& inputs) {
  constexpr int64_t kGuessedSize = 32;
  constexpr int kGuessedRank = 4;
  int64_t zero = 0;  // All strides are 0, so this is every element of every input.
  std::deque<std::vector<int64_t>> lists;
  std::vector<DLTensor> tensors;
  bool guessed = false;
  for (const Ort::ConstValueInfo& input : inputs) {
    const auto info = TensorInfo(input);
    std::vector<int64_t>& shape = lists.emplace_back(
        info.HasShape() ? info.GetShape() : std::vector<int64_t>(kGuessedRank, -1));
    guessed = guessed || std::ranges::count(shape, -1) > 0;
    std::ranges::replace(shape, -1, kGuessedSize);
    tensors.push_back({&zero,
                       {kDLCPU, 0},
                       static_cast<int32_t>(shape.size()),
                       *DlpackType(info.GetElementType()),
                       shape.data(),
                       lists.emplace_back(shape.size()).data()});
  }
  try {
    handles::Explain(session, tensors);
  } catch (const handles::Failure& failure) {
    // An invalid argument is not the node's fault if the sizes were guessed, or if the zeros may
    // have stood for a shape or a similar parameter.
    const bool integers = std::ranges::any_of(
        tensors, [](const DLTensor& t) { return t.dtype.code == kDLInt || t.ndim <= 1; });
    if (failure.status != OARLOCK_INVALID_ARGUMENT || (!guessed && !integers)) throw;
  }
}

}  // namespace

std::optional<DLDataType> DlpackType(ONNXTensorElementDataType type) {
  using Proto = onnx::TensorProto;
  static const std::map<int, DLDataType> kTypes = {
      {Proto::FLOAT16, {kDLFloat, 16, 1}}, {Proto::FLOAT, {kDLFloat, 32, 1}},
      {Proto::DOUBLE, {kDLFloat, 64, 1}},  {Proto::BFLOAT16, {kDLBfloat, 16, 1}},
      {Proto::BOOL, {kDLBool, 8, 1}},      {Proto::INT8, {kDLInt, 8, 1}},
      {Proto::INT16, {kDLInt, 16, 1}},     {Proto::INT32, {kDLInt, 32, 1}},
      {Proto::INT64, {kDLInt, 64, 1}},     {Proto::UINT8, {kDLUInt, 8, 1}},
      {Proto::UINT16, {kDLUInt, 16, 1}},   {Proto::UINT32, {kDLUInt, 32, 1}},
      {Proto::UINT64, {kDLUInt, 64, 1}}};
  const auto found = kTypes.find(type);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value) {
  Ort::ConstValue constant{nullptr};
  Ort::ThrowOnError(value.GetInitializer(constant));
  return constant;
}

size_t ConstantBytes(const Ort::ConstValueInfo& value) {
  return value != nullptr && value.IsConstantInitializer()
             ? ConstantOf(value).GetTensorSizeInBytes()
             : 0;
}

std::string ModelOf(const std::vector<Ort::ConstNode>& nodes,
                    const std::vector<Ort::ConstValueInfo>& inputs,
                    const std::vector<Ort::ConstValueInfo>& outputs) {
  onnx::ModelProto model;
  model.add_opset_import()->set_version(OpsetOf(nodes));
  onnx::GraphProto& graph = *model.mutable_graph();
  for (const Ort::ConstValueInfo& input : inputs) {
    onnx::ValueInfoProto& info = *graph.add_input();
    info.set_name(input.GetName());
    info.mutable_type()->mutable_tensor_type()->set_elem_type(TensorInfo(input).GetElementType());
  }
  for (const Ort::ConstValueInfo& output : outputs) graph.add_output()->set_name(output.GetName());
  for (const Ort::ConstNode& node : nodes) {
    onnx::NodeProto& proto = *graph.add_node();
    proto.set_domain(node.GetDomain());
    proto.set_op_type(node.GetOperatorType());
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes())
      Write(attribute, *proto.add_attribute());
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) proto.add_output(NameOf(output));
    for (const Ort::ConstValueInfo& input : node.GetInputs()) proto.add_input(NameOf(input));
  }
  return model.SerializeAsString();
}

handles::Owned<oarlock_session> Compile(const oarlock_context* context, std::string model,
                                        const Constants& constants) {
  // Protobuf merges concatenated messages, so the constants can be appended without parsing the
  // model.
  if (onnx::ModelProto weights; !constants.empty()) {
    for (const auto& [name, value] : constants) {
      onnx::TensorProto& tensor = *weights.mutable_graph()->add_initializer();
      tensor.set_name(name);
      Write(value, tensor);
    }
    if (!weights.AppendToString(&model)) throw std::runtime_error("the constants exceed 2 GiB");
  }
  return handles::Load(context, nullptr, model.data(), model.size());
}

std::string WhyUnclaimed(const oarlock_context* context, const Ort::ConstNode& node) try {
  std::vector<Ort::ConstValueInfo> inputs;
  std::vector<Ort::ConstValueInfo> outputs;
  Constants constants;
  std::set<std::string> seen;
  for (const Ort::ConstValueInfo& input : node.GetInputs()) {
    if (input == nullptr) continue;
    TensorInfo(input);
    const bool small = input.IsConstantInitializer() && ConstantBytes(input) <= kSmallConstantBytes;
    if (small) constants.emplace(input.GetName(), ConstantOf(input));
    if (!small && seen.insert(input.GetName()).second) inputs.push_back(input);
  }
  for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
    if (output == nullptr) continue;
    TensorInfo(output);
    outputs.push_back(output);
  }
  if (const std::string_view why = node.GetDomain().empty() ? Difference(node) : ""; !why.empty())
    return std::string(why);
  TryToPlan(Compile(context, ModelOf({node}, inputs, outputs), constants).get(), inputs);
  return "";
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace oarlock::ort
