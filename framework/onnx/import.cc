#include "oarlock/framework/onnx/import.h"

#include <onnx/defs/schema.h>

#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/onnx/converters.h"
#include "oarlock/framework/onnx/proto.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock {
namespace internal {
namespace {

// Earlier opsets broadcast by other rules.
constexpr int kOldestOpset = 7;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

AttributeMap AttributesOf(const onnx::NodeProto& node) {
  AttributeMap map;
  for (const onnx::AttributeProto& a : node.attribute()) {
    using Proto = onnx::AttributeProto;
    if (a.type() == Proto::INT) map.emplace(a.name(), a.i());
    if (a.type() == Proto::FLOAT) map.emplace(a.name(), a.f());
    if (a.type() == Proto::STRING) map.emplace(a.name(), a.s());
    if (a.type() == Proto::INTS)
      map.emplace(a.name(), std::vector<int64_t>(a.ints().begin(), a.ints().end()));
  }
  return map;
}

InputSpec SpecOf(const onnx::ValueInfoProto& info) {
  OARLOCK_ENFORCE(info.type().value_case() != onnx::TypeProto::VALUE_NOT_SET, "it has no type");
  if (!info.type().has_tensor_type())
    Fail(ErrorCode::kUnsupported, "an input that is not a tensor");
  const auto& type = info.type().tensor_type();
  InputSpec spec{.name = info.name(), .dtype = DTypeOfOnnx(type.elem_type())};
  if (!type.has_shape()) return spec;
  Dims dims;
  for (const auto& dim : type.shape().dim()) {
    dims.push_back(dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1);
    spec.symbols.push_back(dim.dim_param());
  }
  spec.dims = dims;
  return spec;
}

class Importer final : public OnnxNode {
 public:
  Importer(const Registry& registry, std::filesystem::path folder)
      : registry_(registry), folder_(std::move(folder)) {}

  Program Import(onnx::ModelProto& model) {
    ReadOpset(model);
    onnx::GraphProto& graph = *model.mutable_graph();
    OARLOCK_ENFORCE(graph.output_size() > 0, "the graph has no outputs");
    for (const auto& node : graph.node()) read_.insert(node.input().begin(), node.input().end());
    for (const auto& output : graph.output()) read_.insert(output.name());

    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
      Define(tensor.name(), "initializer", "",
             [&] { return Constant(TakeTensor(tensor, folder_)); });
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      Define(sparse.values().name(), "initializer", "",
             []() -> OnnxValue { Fail(ErrorCode::kUnsupported, "sparse initializers"); });
    }
    const auto initialized = values_;
    for (const onnx::ValueInfoProto& input : graph.input()) {
      if (initialized.contains(input.name())) continue;
      Define(input.name(), "input", "", [&] {
        const InputSpec spec = SpecOf(input);
        return OnnxValue{program_.Input(spec), spec.dtype};
      });
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) ImportNode(node);
    for (const auto& output : graph.output()) {
      const Value value = Find(output.name()).value;
      if (missing_.empty()) program_.Output(output.name(), value);
    }
    if (!missing_.empty()) {
      Fail(ErrorCode::kUnsupported, "the model needs what is not supported:\n  ",
           Join(missing_, "\n  "));
    }
    return std::move(program_);
  }

 private:
  int opset() const override { return opset_; }
  const AttributeMap& attributes() const override { return attributes_; }
  const std::vector<std::optional<OnnxValue>>& inputs() const override { return inputs_; }

  OnnxValue Add(const Op& op, const std::vector<OnnxValue>& operands,
                std::optional<DType> dtype) override {
    CheckArity(op, operands.size());
    const std::optional<DType> first = operands[0].dtype;
    if (first && !HasKernel(registry_, op.name(), *first))
      missing_.insert(StrCat(op_type_, " on ", *first));
    OnnxValue result{.dtype = dtype ? dtype : first};
    if (!missing_.empty()) return result;
    std::vector<Value> values;
    values.reserve(operands.size());
    for (const OnnxValue& operand : operands) values.push_back(operand.value);
    result.value =
        program_.Add(op, values, StrCat(name_, "#", program_.data().names.size() - first_new_));
    return result;
  }

  OnnxValue Constant(const Tensor& tensor) override {
    return {program_.Constant(tensor), tensor.dtype(), tensor};
  }

  void ReadOpset(const onnx::ModelProto& model) {
    OARLOCK_ENFORCE(model.opset_import_size() > 0, "the model names no opset: it may be cut off");
    const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
    for (const auto& entry : model.opset_import()) {
      if (!IsStandard(entry.domain())) continue;
      OARLOCK_ENFORCE(entry.version() > 0, "the model names opset ", entry.version());
      opset_ = static_cast<int>(std::clamp<int64_t>(entry.version(), kOldestOpset, newest));
      known_opset_ = opset_ == entry.version();
      if (!known_opset_) {
        missing_.insert(
            StrCat("opset ", entry.version(), " (", kOldestOpset, " to ", newest, " work)"));
      }
    }
  }

  const OnnxValue& Find(const std::string& name) const {
    const auto found = values_.find(name);
    OARLOCK_ENFORCE(found != values_.end(), "value ", Quoted(name),
                    " is read before anything defines it: it is missing, the nodes are out of "
                    "order, or the graph has a cycle");
    return found->second;
  }

  // What is unsupported is noted, and the import goes on so as to find the rest.
  void Define(const std::string& name, std::string_view what, const std::string& prefix,
              FunctionRef<OnnxValue()> make) {
    name_ = name;
    first_new_ = program_.data().names.size();
    OnnxValue value;
    try {
      value = make();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported)
        Fail(error.code(), what, " ", Quoted(name), ": ", error.what());
      missing_.insert(prefix + error.what());
    }
    if (name.empty()) return;
    if (std::cmp_greater_equal(value.value.id, first_new_)) program_.Rename(value.value, name);
    OARLOCK_ENFORCE(values_.emplace(name, value).second, "value ", Quoted(name),
                    " is defined twice");
  }

  void ImportNode(onnx::NodeProto& node) {
    const bool standard = IsStandard(node.domain());
    op_type_ = Printable(standard ? node.op_type() : node.domain() + "." + node.op_type());
    OARLOCK_ENFORCE(!node.op_type().empty(), "a node has no op");
    OARLOCK_ENFORCE(!standard || opset_ > 0, "the model names no opset for ", op_type_);
    const Converter convert = standard ? FindConverter(node.op_type()) : nullptr;
    const bool known = convert != nullptr || op_type_ == "Constant";
    for (int i = 0; i < std::max(node.output_size(), 1); ++i) {
      const std::string name = i < node.output_size() ? node.output(i) : "";
      Define(name, op_type_, op_type_ + (known ? " with " : ""), [&]() -> OnnxValue {
        if (i > 0) {
          if (known && !name.empty() && read_.contains(name))
            Fail(ErrorCode::kUnsupported, "output ", i);
          return {};
        }
        inputs_.clear();
        for (const std::string& input : node.input()) {
          inputs_.push_back(input.empty() ? std::nullopt : std::optional(Find(input)));
        }
        if (!known) Fail(ErrorCode::kUnsupported, "");
        if (!known_opset_) return {};
        Verify(node);
        attributes_ = AttributesOf(node);
        return convert != nullptr ? convert(*this) : Constant(ConstantOf(node));
      });
    }
  }

  void Verify(const onnx::NodeProto& node) const {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), opset_);
    OARLOCK_ENFORCE(schema != nullptr, "opset ", opset_, " has no such op");
    try {
      schema->Verify(node);
    } catch (const std::exception& error) {
      Fail(ErrorCode::kInvalidArgument, Printable(error.what()));
    }
  }

  Tensor ConstantOf(onnx::NodeProto& node) const {
    OARLOCK_ENFORCE(node.attribute_size() == 1, "it must have one attribute");
    onnx::AttributeProto& a = *node.mutable_attribute(0);
    switch (a.type()) {
      case onnx::AttributeProto::TENSOR:
        return TakeTensor(*a.mutable_t(), folder_);
      case onnx::AttributeProto::FLOAT:
        return Tensor::FromVector<float>({}, {a.f()});
      case onnx::AttributeProto::INT:
        return Tensor::FromVector<int64_t>({}, {a.i()});
      case onnx::AttributeProto::FLOATS:
        return Tensor::FromVector<float>({a.floats_size()}, {a.floats().begin(), a.floats().end()});
      case onnx::AttributeProto::INTS:
        return Tensor::FromVector<int64_t>({a.ints_size()}, {a.ints().begin(), a.ints().end()});
      default:
        Fail(ErrorCode::kUnsupported, Printable(a.name()));
    }
  }

  const Registry& registry_;
  std::filesystem::path folder_;
  Program program_;
  int opset_ = 0;
  bool known_opset_ = false;
  std::unordered_map<std::string, OnnxValue> values_;
  std::unordered_set<std::string> read_;
  std::set<std::string> missing_;

  // Of the value being defined.
  std::string name_;
  size_t first_new_ = 0;
  std::string op_type_;
  AttributeMap attributes_;
  std::vector<std::optional<OnnxValue>> inputs_;
};

}  // namespace
}  // namespace internal

Program ImportOnnx(const std::string& path, const Registry& registry) {
  try {
    onnx::ModelProto model = internal::ReadModel(path);
    return internal::Importer(registry, std::filesystem::path(path).parent_path()).Import(model);
  } catch (const Error& error) {
    Fail(error.code(), internal::Printable(path), ": ", error.what());
  }
}

}  // namespace oarlock
