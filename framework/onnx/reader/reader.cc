#include "oarlock/framework/onnx/reader/reader.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/order.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;
using Bindings = std::map<std::string, onnx::AttributeProto>;
using onnx::OpSchemaRegistry;

constexpr int kOldestOpset = 6;
constexpr int64_t kMostNodes = 1 << 20;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int NewestOpset() { return OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second; }

// Runs code of ONNX's library, which has exceptions of its own.
void InOnnx(FunctionRef<void()> call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  } catch (const std::exception& error) {
    Fail(ErrorCode::kInvalidArgument, Printable(error.what()));
  }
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

// The op's definition at an opset, or null. ONNX Runtime defines two ops for the opsets before ONNX
// did, in ONNX's own domain and with the same meaning, and its optimiser writes the first.
const onnx::OpSchema* SchemaOf(const std::string& op_type, int opset) {
  if (op_type == "LayerNormalization") opset = std::max(opset, 17);
  if (op_type == "ThresholdedRelu") opset = std::max(opset, 10);
  return OpSchemaRegistry::Schema(op_type, opset);
}

// An attribute that the op has never had up to this opset is taken to be of a later one, which
// ONNX's library may not know. One that the op has lost is left for Verify to call an error.
void RefuseLaterAttributes(const onnx::NodeProto& node, const onnx::OpSchema& schema) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    if (name.empty() || name.starts_with("__")) continue;  // Verify ignores the second kind.
    const onnx::OpSchema* version = &schema;
    while (version != nullptr && !version->attributes().contains(name))
      version = OpSchemaRegistry::Schema(schema.Name(), version->SinceVersion() - 1);
    if (version == nullptr) Fail(ErrorCode::kUnsupported, "the attribute ", Quoted(name));
  }
}

// Puts a call's attributes where the function's body refers to them.
void Bind(Nodes& nodes, const Bindings& bindings) {
  for (onnx::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> given;
    given.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : given) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Bind(*attribute.mutable_g()->mutable_node(), bindings);
        node.add_attribute()->Swap(&attribute);
      } else if (bindings.contains(attribute.ref_attr_name())) {
        (*node.add_attribute() = bindings.at(attribute.ref_attr_name())).set_name(attribute.name());
      }
    }
  }
}

class Reader {
 public:
  explicit Reader(TensorSource source) : source_(std::move(source)) {}

  ModelDef ReadModel(onnx::ModelProto& model) {
    OARLOCK_ENFORCE(model.opset_import_size() > 0, "the model names no opset: it may be cut off");
    OARLOCK_ENFORCE(model.graph().output_size() > 0, "the graph has no outputs");
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[FunctionId(function.domain(), function.name(), function.overload())] = &function;
    }
    const std::shared_ptr<GraphDef> graph =
        ReadGraph(*model.mutable_graph(), OpsetOf(model.opset_import(), 0));
    RequireClosed(*graph);

    std::unordered_map<std::string, Tensor> constants(graph->constants.begin(),
                                                      graph->constants.end());
    ModelDef result{.graph = graph};
    std::unordered_set<std::string> names;
    for (const onnx::ValueInfoProto& input : model.graph().input()) {
      Attempt("input", input.name(), "", [&] {
        OARLOCK_ENFORCE(names.insert(input.name()).second, "it is defined twice");
        InputSpec& spec = result.inputs.emplace_back(SpecOf(input));
        if (constants.contains(spec.name)) spec.default_value = constants.at(spec.name);
      });
    }
    std::erase_if(graph->constants,
                  [&](const auto& constant) { return names.contains(constant.first); });
    std::ranges::stable_partition(
        result.inputs, [](const InputSpec& spec) { return !spec.default_value.defined(); });
    RequireNothingMissing();
    for (const onnx::ValueInfoProto& output : model.graph().output()) {
      try {
        result.outputs.push_back(SpecOf(output));
      } catch (const Error&) {
        continue;  // A run needs no declaration.
      }
    }
    return result;
  }

 private:
  static std::string FunctionId(const std::string& domain, const std::string& name,
                                const std::string& overload) {
    return StrCat(domain, "::", name, ":", overload);
  }

  static void RequireClosed(const GraphDef& graph) {
    OARLOCK_ENFORCE(graph.captures.empty(), "value ", Quoted(graph.captures[0]),
                    " is read, but nothing defines it");
  }

  void RequireNothingMissing() const {
    if (missing_.empty()) return;
    Fail(ErrorCode::kUnsupported, "the model needs what is not supported:\n  ",
         Join(missing_, "\n  "));
  }

  // What is unsupported is noted, and the reading goes on so as to find the rest.
  void Attempt(std::string_view what, const std::string& name, const std::string& prefix,
               FunctionRef<void()> read) {
    try {
      read();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported)
        Fail(error.code(), what, " ", Quoted(name), ": ", error.what());
      missing_.insert(prefix + error.what());
    }
  }

  int OpsetOf(const Opsets& opsets, int opset) {
    for (const auto& entry : opsets) {
      if (!IsStandard(entry.domain())) continue;
      OARLOCK_ENFORCE(entry.version() > 0, "the model names opset ", entry.version());
      if (entry.version() > NewestOpset())
        missing_.insert(StrCat("opset ", entry.version(), " (up to ", NewestOpset(), " work)"));
      opset = static_cast<int>(std::min<int64_t>(entry.version(), NewestOpset() + 1));
    }
    return opset;
  }

  std::shared_ptr<GraphDef> ReadGraph(onnx::GraphProto& proto, int opset) {
    auto graph = std::make_shared<GraphDef>();
    std::unordered_set<std::string> initialized;
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      Tensor& constant = graph->constants.emplace_back(tensor.name(), Tensor()).second;
      Attempt("initializer", tensor.name(), "", [&] { constant = TakeTensor(tensor, source_); });
      initialized.insert(tensor.name());
    }
    for (const auto& sparse : proto.sparse_initializer()) {
      graph->constants.emplace_back(*initialized.insert(sparse.values().name()).first, Tensor());
      missing_.insert("sparse initializers");
    }
    for (const auto& input : proto.input()) {
      if (!initialized.contains(input.name())) graph->inputs.push_back(input.name());
    }
    for (const auto& output : proto.output()) graph->outputs.push_back(output.name());
    ReadNodes(*proto.mutable_node(), opset, *graph);
    return graph;
  }

  void ReadNodes(Nodes& protos, int opset, GraphDef& graph) {
    CheckNesting(++nesting_);
    std::vector<NodeDef> nodes;
    for (onnx::NodeProto& proto : protos) {
      const bool standard = IsStandard(proto.domain());
      NodeDef node{
          .op_type = Printable(standard ? proto.op_type() : proto.domain() + "." + proto.op_type()),
          .opset = opset,
          .inputs = {proto.input().begin(), proto.input().end()},
          .outputs = {proto.output().begin(), proto.output().end()}};
      OARLOCK_ENFORCE(!proto.op_type().empty(), "a node has no op");
      OARLOCK_ENFORCE(!node.outputs.empty(), "a node of op ", node.op_type, " has no outputs");
      Attempt(node.op_type, node.outputs[0], node.op_type + " with ", [&] { Define(proto, node); });

      ++graph.size;
      const auto count = [&](const GraphDef& inner) {
        graph.size += inner.size;
        CheckNesting(graph.depth = std::max(graph.depth, inner.depth + 1));
      };
      if (node.function) count(*node.function);
      for (const auto& entry : node.graphs) count(*entry.second);
      OARLOCK_ENFORCE(graph.size <= kMostNodes,
                      "with its functions written out, the model has more than ", kMostNodes,
                      " nodes");
      if (node.op_type == "Constant") {
        graph.constants.emplace_back(node.outputs[0], node.tensor);
      } else {
        nodes.push_back(std::move(node));
      }
    }
    Arrange(std::move(nodes), graph);
    for (const auto& node : graph.nodes) {
      if (const std::string what = RefusalOf(*node); !what.empty())
        missing_.insert(node->op_type + " with " + what);
    }
    --nesting_;
  }

  // Says what the node does.
  void Define(onnx::NodeProto& proto, NodeDef& node) {
    const auto local =
        functions_.find(FunctionId(proto.domain(), proto.op_type(), proto.overload()));
    if (local != functions_.end() && node.op_type != "Constant") {
      const onnx::FunctionProto& function = *local->second;
      Bindings defaults;
      for (const auto& attribute : function.attribute_proto())
        defaults[attribute.name()] = attribute;
      node.function = Instantiate(function, proto, std::move(defaults),
                                  OpsetOf(function.opset_import(), node.opset));
      return;
    }
    const bool standard = IsStandard(proto.domain());
    OARLOCK_ENFORCE(!standard || node.opset > 0, "the model names no opset for it");
    if (standard && node.opset > NewestOpset()) return;
    const onnx::OpSchema* schema = standard ? SchemaOf(proto.op_type(), node.opset) : nullptr;
    node.convert = standard ? FindConverter(proto.op_type()) : nullptr;
    const bool direct = node.convert != nullptr || node.op_type == "Constant";
    if (!direct && (schema == nullptr || !schema->HasFunction())) {
      missing_.insert(node.op_type);
      return;
    }
    // Runtimes have defined ops of their own under names that ONNX took later.
    if (schema == nullptr)
      Fail(ErrorCode::kUnsupported, "opset ", node.opset, ", which has no such op");
    if (node.opset < kOldestOpset && schema != SchemaOf(proto.op_type(), kOldestOpset)) {
      Fail(ErrorCode::kUnsupported, "opset ", node.opset);
    }
    RefuseLaterAttributes(proto, *schema);
    // Verify refuses an op that has been deprecated, though models still hold such ops.
    if (!schema->Deprecated()) InOnnx([&] { schema->Verify(proto); });
    direct ? ReadAttributes(proto, node) : UseFunction(*schema, proto, node);
  }

  void ReadAttributes(onnx::NodeProto& proto, NodeDef& node) {
    using Proto = onnx::AttributeProto;
    for (Proto& a : *proto.mutable_attribute()) {
      const auto set = [&](const auto& value) { node.attributes.emplace(a.name(), value); };
      if (a.type() == Proto::INT) set(a.i());
      if (a.type() == Proto::FLOAT) set(a.f());
      if (a.type() == Proto::STRING) set(a.s());
      if (a.type() == Proto::INTS) set(std::vector<int64_t>(a.ints().begin(), a.ints().end()));
      if (a.type() == Proto::FLOATS) set(std::vector<double>(a.floats().begin(), a.floats().end()));
      if (a.type() == Proto::STRINGS) set(Join(a.strings(), ","));
      if (a.type() == Proto::TENSOR || node.op_type == "Constant")
        node.tensor = TakeTensor(a, source_);
      if (a.type() == Proto::GRAPH) {
        const GraphDef& graph = *(node.graphs[a.name()] = ReadGraph(*a.mutable_g(), node.opset));
        node.captures.insert(node.captures.end(), graph.captures.begin(), graph.captures.end());
      }
      if ((a.name() == "to" || a.name().ends_with("dtype")) && a.i() != 0) DTypeOfOnnx(a.i());
    }
    OARLOCK_ENFORCE(node.op_type != "Constant" || proto.attribute_size() == 1,
                    "it must have one attribute");
  }

  // An op that ONNX's library defines by other ops.
  void UseFunction(const onnx::OpSchema& schema, const onnx::NodeProto& call, NodeDef& node) {
    Bindings defaults;
    for (const auto& [name, attribute] : schema.attributes()) {
      if (attribute.default_value.has_type()) defaults[name] = attribute.default_value;
    }
    // An op may be older than the ops of its first body.
    const int opset = std::max(node.opset, schema.function_opset_versions()[0]);
    node.function = Instantiate(*schema.GetFunction(opset), call, std::move(defaults), opset);
  }

  // ONNX's own inliner drops a function's default attributes, and has no bound on recursion. Equal
  // calls share one body here, so that calls which multiply are counted and not written out.
  std::shared_ptr<const GraphDef> Instantiate(const onnx::FunctionProto& function,
                                              const onnx::NodeProto& call, Bindings bindings,
                                              int opset) {
    OARLOCK_ENFORCE(
        call.input_size() <= function.input_size() && call.output_size() <= function.output_size(),
        "the call has more inputs or outputs than the function");
    std::vector<std::string> given;
    for (const auto& attribute : call.attribute()) {
      bindings[attribute.name()] = attribute;
      given.push_back(attribute.SerializeAsString());
    }
    std::shared_ptr<const GraphDef>& known = bodies_[{&function, opset, std::move(given)}];
    if (known) return known;
    Nodes nodes = function.node();
    Bind(nodes, bindings);
    auto body = std::make_shared<GraphDef>();
    body->inputs.assign(function.input().begin(), function.input().end());
    body->outputs.assign(function.output().begin(), function.output().end());
    ReadNodes(nodes, opset, *body);
    return known = body;
  }

  TensorSource source_;
  std::unordered_map<std::string, const onnx::FunctionProto*> functions_;
  std::map<std::tuple<const onnx::FunctionProto*, int, std::vector<std::string>>,
           std::shared_ptr<const GraphDef>>
      bodies_;
  std::set<std::string> missing_;
  int nesting_ = -1;
};

}  // namespace

ModelDef ReadDefinition(onnx::ModelProto& model, const TensorSource& source) {
  return Reader(source).ReadModel(model);
}

std::vector<std::string> OpsDefinedByFunctions() {
  std::set<std::string> names;
  for (const onnx::OpSchema& schema : OpSchemaRegistry::get_all_schemas()) {
    if (schema.HasFunction() && IsStandard(schema.domain()) && !FindConverter(schema.Name()))
      names.insert(schema.Name());
  }
  return {names.begin(), names.end()};
}

}  // namespace oarlock::internal
