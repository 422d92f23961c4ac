// The library's importer decides which ops and attributes are supported. It knows no types, so the
// limits on those are tested here.

#include "oarlock/tools/hosts/onnxruntime/support.h"

#include <set>
#include <stdexcept>

#include "oarlock/tools/hosts/c/handles.h"
#include "oarlock/tools/hosts/onnxruntime/differences.h"
#include "oarlock/tools/hosts/onnxruntime/subgraph.h"

namespace oarlock::ort {
namespace {

void Require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// Throws for what Oarlock would refuse only in the first run, or would compute differently.
void CheckLimits(const Ort::ConstNode& node) {
  const std::string op = node.GetOperatorType();
  const Values inputs = node.GetInputs();
  const auto rank = [&](size_t i) {
    return i < inputs.size() && inputs[i] != nullptr ? ShapeOf(inputs[i]).size() : 0;
  };
  for (const Values& values : {ReadBy(node), WrittenBy(node)}) {
    for (const Ort::ConstValueInfo& value : values) {
      const DLDataType type = DlpackType(TensorInfo(value).GetElementType()).value_or(DLDataType());
      Require(ShapeOf(value).size() <= OARLOCK_MAX_RANK, "a tensor has too many axes");
      const bool is_other_float =
          type.code == kDLBfloat || (type.code == kDLFloat && type.bits != 32);
      Require(!is_other_float || !op.ends_with("uantizeLinear"), "only f32 values are quantised");
    }
  }
  const bool is_spatial = op.find("Conv") < op.size() || op.ends_with("Pool") || op == "GridSample";
  Require(!is_spatial || rank(0) <= 5, "it has more than 3 spatial axes");
  Require(op != "Scan" || node.GetSinceVersion() > 8,
          "at opset 8, the size of its batch is limited");
  if (node.GetDomain() == "com.microsoft")
    Require(op != "Attention" || rank(3) < 4, "its mask has 4 axes");
  if (const std::string_view why = Difference(node); !why.empty())
    throw std::runtime_error(std::string(why));
  for (const auto& [name, body] : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : body.GetNodes()) CheckLimits(inner);
  }
}

}  // namespace

std::string WhyUnsupported(const oarlock_context* context, const Ort::ConstGraph& graph,
                           const Ort::ConstNode& node) try {
  CheckLimits(node);
  Values inputs = ReadBy(node);
  std::set<std::string> seen;
  std::erase_if(inputs, [&](const Ort::ConstValueInfo& input) {
    return !seen.insert(input.GetName()).second;
  });
  const std::string model = ModelOf(graph, {node}, inputs, WrittenBy(node)).bytes;
  handles::Load(context, nullptr, model.data(), model.size());
  return "";
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace oarlock::ort
