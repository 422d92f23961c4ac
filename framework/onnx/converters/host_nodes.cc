#include "oarlock/framework/onnx/converters/host_nodes.h"

namespace oarlock::internal {
namespace {

std::vector<Value> CallHostOp(const Op& prototype, const OnnxCall& node, LowerBuilder& b) {
  OARLOCK_ENFORCE(!node.tensor.defined(), "only a converter can take a tensor attribute");
  std::vector<Value> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<Value>& input = node.inputs[i];
    if (!input) continue;
    OARLOCK_ENFORCE(inputs.size() == i, "input ", inputs.size(),
                    " is left out, but a later one is not");
    inputs.push_back(*input);
  }
  return b.AddMany(prototype.With(node.attributes), inputs);
}

}  // namespace

HostNodes::HostNodes(const OnnxExtensions& extensions)
    : extensions_(extensions), registry_(extensions.registry) {
  OARLOCK_ENFORCE(!extensions.converters.contains("Constant"),
                  "a Constant node takes no converter");
  if (registry_ != nullptr) return;
  const auto recorded = std::make_shared<Registry>();
  ApplyAdditions(*recorded, /*with_kernels=*/false);
  registry_ = recorded;
}

OnnxConverter HostNodes::Find(const std::string& name) const {
  const auto given = extensions_.converters.find(name);
  if (given != extensions_.converters.end()) return given->second;
  // No built-in op has a dot in its name, and every node of another domain has.
  if (name.find('.') == std::string::npos || !registry_->HasOp(name)) return {};
  return [prototype = registry_->MakeOp(name)](const OnnxCall& node, LowerBuilder& b) {
    return CallHostOp(prototype, node, b);
  };
}

}  // namespace oarlock::internal
