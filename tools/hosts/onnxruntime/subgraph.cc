// Rebuilds ONNX Runtime's nodes as an ONNX model.

#include "oarlock/tools/hosts/onnxruntime/subgraph.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace oarlock::ort {
namespace {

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

void Declare(const Ort::ConstValueInfo& value, onnx::ValueInfoProto& info) {
  info.set_name(value.GetName());
  info.mutable_type()->mutable_tensor_type()->set_elem_type(TensorInfo(value).GetElementType());
}

class ModelWriter {
 public:
  Model Finish(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes,
               const Values& inputs, const Values& outputs, Shapes shapes) && {
    // The model gets the oldest opset in which every node has its present meaning. One whose opset
    // is newer than Oarlock knows can then still run, as long as its nodes have not changed.
    constexpr int64_t kOldestInFull = 7;
    for (const Ort::OperatorSet& set : graph.GetOperatorSets()) {
      if (set.domain.empty()) opsets_[""] = std::min(set.version, kOldestInFull);
    }
    onnx::ModelProto proto;
    WriteGraph(nodes, inputs, outputs, *proto.mutable_graph());
    const auto set_shape = [](onnx::ValueInfoProto& info, const std::vector<int64_t>& shape) {
      for (const int64_t size : shape) {
        auto& dim = *info.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim();
        if (size >= 0) dim.set_dim_value(size);
      }
    };
    for (onnx::ValueInfoProto& info : *proto.mutable_graph()->mutable_input()) {
      if (const auto shape = shapes.extract(info.name())) set_shape(info, shape.mapped());
    }
    const auto add_input = [&](const std::string& name, int32_t type) -> onnx::ValueInfoProto& {
      onnx::ValueInfoProto& info = *proto.mutable_graph()->add_input();
      info.set_name(name);
      info.mutable_type()->mutable_tensor_type()->set_elem_type(type);
      return info;
    };
    for (const auto& [name, shape] : shapes)
      set_shape(add_input(name, onnx::TensorProto::FLOAT), shape);
    for (const auto& [name, constant] : hoisted_)
      add_input(name, constant.GetTensorTypeAndShapeInfo().GetElementType());
    for (const auto& [domain, version] : opsets_) {
      onnx::OperatorSetIdProto& set = *proto.add_opset_import();
      set.set_domain(domain);
      set.set_version(version);
    }
    return {proto.SerializeAsString(), std::move(hoisted_)};
  }

 private:
  void WriteGraph(const std::vector<Ort::ConstNode>& nodes, const Values& inputs,
                  const Values& outputs, onnx::GraphProto& graph) {
    for (const Ort::ConstValueInfo& input : inputs) Declare(input, *graph.add_input());
    for (const Ort::ConstValueInfo& output : outputs)
      graph.add_output()->set_name(output.GetName());
    for (const Ort::ConstNode& node : nodes) WriteNode(node, *graph.add_node());
  }

  void WriteNode(const Ort::ConstNode& node, onnx::NodeProto& proto) {
    proto.set_domain(node.GetDomain());
    proto.set_op_type(node.GetOperatorType());
    opsets_[proto.domain()] =
        std::max<int64_t>({opsets_[proto.domain()], node.GetSinceVersion(), 1});
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) proto.add_output(NameOf(output));
    for (const Ort::ConstValueInfo& input : node.GetInputs()) proto.add_input(NameOf(input));
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
      if (attribute.GetType() != ORT_OP_ATTR_GRAPH) Write(attribute, *proto.add_attribute());
    }
    for (const auto& [name, body] : node.GetSubgraphs()) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(name);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      for (const Ort::ConstValueInfo& constant : body.GetInitializers())
        WriteConstant(constant, *attribute.mutable_g());
      WriteGraph(body.GetNodes(), body.GetInputs(), body.GetOutputs(), *attribute.mutable_g());
    }
  }

  void WriteConstant(const Ort::ConstValueInfo& value, onnx::GraphProto& graph) {
    constexpr size_t kSmallBytes = 1024;
    const Ort::ConstValue constant = ConstantOf(value);
    if (constant.GetTensorSizeInBytes() <= kSmallBytes) {
      onnx::TensorProto& tensor = *graph.add_initializer();
      tensor.set_name(value.GetName());
      return Write(constant, tensor);
    }
    // Two subgraphs may use one name. This byte is never valid UTF-8, so it keeps the new names
    // apart from the model's.
    const std::string name = "\xff" + std::to_string(hoisted_.size());
    hoisted_.emplace(name, constant);
    onnx::NodeProto& alias = *graph.add_node();
    alias.set_op_type("Identity");
    alias.add_input(name);
    alias.add_output(value.GetName());
  }

  std::map<std::string, int64_t> opsets_;
  std::map<std::string, Ort::ConstValue> hoisted_;
};

}  // namespace

Model ModelOf(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes,
              const Values& inputs, const Values& outputs, const Shapes& shapes) {
  return ModelWriter().Finish(graph, nodes, inputs, outputs, shapes);
}

}  // namespace oarlock::ort
