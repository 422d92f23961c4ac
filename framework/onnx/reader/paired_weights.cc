// Implements the search for 4-bit weights that stay in pairs.

#include "oarlock/framework/onnx/reader/paired_weights.h"

#include <algorithm>

namespace oarlock::internal {
namespace {

bool HasFourBits(const onnx::TensorProto& tensor) {
  return tensor.data_type() == onnx::TensorProto::INT4 ||
         tensor.data_type() == onnx::TensorProto::UINT4;
}

// Removes the names that the graph uses otherwise, or that a subgraph gives to a value of its own.
void DropOtherUses(const onnx::GraphProto& graph,
                   FunctionRef<bool(const onnx::NodeProto&)> takes_pairs,
                   std::unordered_set<std::string>& names) {
  for (const auto& output : graph.output()) names.erase(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (int i = 0; i < node.input_size(); ++i) {
      if (names.contains(node.input(i)) && (i > 0 || !takes_pairs(node)))
        names.erase(node.input(i));
    }
    for (const std::string& output : node.output()) names.erase(output);
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!attribute.has_g()) continue;
      for (const auto& input : attribute.g().input()) names.erase(input.name());
      for (const auto& tensor : attribute.g().initializer()) names.erase(tensor.name());
      DropOtherUses(attribute.g(), takes_pairs, names);
    }
  }
}

}  // namespace

std::unordered_set<std::string> FindPairedWeights(
    onnx::GraphProto& graph, FunctionRef<bool(const onnx::NodeProto&)> takes_pairs) {
  const auto erase_if = [](auto& field, const auto& test) {
    field.erase(std::remove_if(field.begin(), field.end(), test), field.end());
  };
  const auto is_four_bit_constant = [](const onnx::NodeProto& node) {
    return node.op_type() == "Constant" && node.domain().empty() && node.attribute_size() == 1 &&
           node.output_size() == 1 && HasFourBits(node.attribute(0).t());
  };
  for (const onnx::NodeProto& node : graph.node()) {
    if (is_four_bit_constant(node))
      (*graph.add_initializer() = node.attribute(0).t()).set_name(node.output(0));
  }
  erase_if(*graph.mutable_node(), is_four_bit_constant);

  std::unordered_set<std::string> names;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (HasFourBits(tensor) && !tensor.dims().empty() && *tensor.dims().rbegin() % 2 == 0)
      names.insert(tensor.name());
  }
  if (names.empty()) return names;
  DropOtherUses(graph, takes_pairs, names);
  // Older files list their initializers as inputs too, but no caller could give one in pairs.
  erase_if(*graph.mutable_input(), [&](const auto& input) { return names.contains(input.name()); });
  return names;
}

Tensor TakePairs(onnx::TensorProto& proto, const TensorSource& source) {
  using Proto = onnx::TensorProto;
  proto.set_data_type(proto.data_type() == Proto::INT4 ? Proto::INT8 : Proto::UINT8);
  *proto.mutable_dims()->rbegin() /= 2;
  return TakeTensor(proto, source);
}

}  // namespace oarlock::internal
