// Implements the reader, which verifies each node against ONNX's schemas, resolves function calls,
// and collects all unsupported features for one error message.

#include "oarlock/framework/onnx/reader/reader.h"

#include <absl/strings/match.h>
#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/framework/onnx/reader/order.h"
#include "oarlock/framework/onnx/reader/paired_weights.h"
#include "oarlock/framework/onnx/reader/schemas.h"
#include "oarlock/framework/onnx/reader/sequences.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;
// The attributes of a function call, by name.
using Bindings = std::map<std::string, onnx::AttributeProto>;

// A model of an older opset works only for ops that did not change between that opset and this one.
constexpr int kOldestOpset = 6;

// The file does not say how wide the blocks of its weights are, so it cannot be read safely.
constexpr std::string_view kBlockedOpsAdvice =
    "ops of com.microsoft.nchwc, which fit only the CPU that wrote them: have ONNX Runtime save "
    "the model at ORT_ENABLE_EXTENDED";

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string QualifiedName(const onnx::NodeProto& node) {
  return IsStandard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

// Calls into ONNX's library, and translates its exceptions into Error.
void CallOnnx(FunctionRef<void()> call) {
  try {
    call();
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  } catch (const std::exception& error) {
    Fail(ErrorCode::kInvalidArgument, Printable(error.what()));
  }
}

// Returns the declared type of a graph's input or output. An unknown dim becomes -1.
InputSpec SpecOf(const std::string& name, const onnx::TypeProto& declared) {
  OARLOCK_ENFORCE(declared.value_case() != onnx::TypeProto::VALUE_NOT_SET, "it has no type");
  InputSpec spec{.name = name, .is_optional = declared.has_optional_type()};
  const onnx::TypeProto& held = spec.is_optional ? declared.optional_type().elem_type() : declared;
  spec.is_sequence = held.has_sequence_type();
  const onnx::TypeProto& element = spec.is_sequence ? held.sequence_type().elem_type() : held;
  if (!element.has_tensor_type())
    Fail(ErrorCode::kUnsupported, "a value that is neither a tensor nor a sequence of tensors");
  const auto& type = element.tensor_type();
  spec.dtype = DTypeOfOnnx(type.elem_type());
  if (spec.is_sequence) spec.dims = Dims{-1};
  if (spec.is_sequence || !type.has_shape()) return spec;
  Dims dims;
  for (const auto& dim : type.shape().dim()) {
    dims.push_back(dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1);
    spec.symbols.push_back(dim.dim_param());
  }
  spec.dims = dims;
  return spec;
}

// Returns the op's schema at an opset, or null. ONNX Runtime defines two ops for opsets older than
// those in which ONNX added them, in ONNX's own domain and with the same meaning. Its optimiser
// writes LayerNormalization into such models.
const onnx::OpSchema* SchemaOf(const std::string& op_type, int opset) {
  if (op_type == "LayerNormalization") opset = std::max(opset, 17);
  if (op_type == "ThresholdedRelu") opset = std::max(opset, 10);
  return FindSchema(op_type, opset);
}

// Throws kUnsupported for an attribute that the op has never had up to this opset. It is assumed to
// come from a later opset. An attribute that the op once had is
// left for OpSchema::Verify to report as an error.
void RefuseLaterAttributes(const onnx::NodeProto& node, int opset, const onnx::OpSchema* schema) {
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const std::string& name = attribute.name();
    // Verify deals with empty names itself, and ignores those that start with two underscores.
    if (name.empty() || name.starts_with("__") || HasLaterAttribute(node.op_type(), opset, name))
      continue;
    const onnx::OpSchema* version = schema;
    while (version != nullptr && !version->attributes().contains(name))
      version = FindSchema(node.op_type(), version->SinceVersion() - 1);
    if (version == nullptr) Fail(ErrorCode::kUnsupported, "the attribute ", Quoted(name));
  }
}

// Replaces the attribute references in a function's body by the values in `bindings`. A reference
// without a value is dropped.
void BindAttributes(Nodes& nodes, const Bindings& bindings) {
  for (onnx::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> given;
    given.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : given) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) BindAttributes(*attribute.mutable_g()->mutable_node(), bindings);
        node.add_attribute()->Swap(&attribute);
      } else if (bindings.contains(attribute.ref_attr_name())) {
        (*node.add_attribute() = bindings.at(attribute.ref_attr_name())).set_name(attribute.name());
      }
    }
  }
}

// Holds the state of reading one model.
class Reader {
 public:
  Reader(TensorSource source, ConverterSupport ops)
      : source_(std::move(source)), ops_(std::move(ops)) {}

  ModelDef ReadModel(onnx::ModelProto& model) {
    OARLOCK_ENFORCE(model.opset_import_size() > 0, "the model names no opset: it may be cut off");
    OARLOCK_ENFORCE(model.graph().output_size() > 0, "the graph has no outputs");
    for (const onnx::FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
    for (const auto& entry : model.opset_import())
      versions_[entry.domain()] =
          static_cast<int>(std::clamp<int64_t>(entry.version(), 0, INT_MAX));
    const std::shared_ptr<GraphDef> graph =
        ReadGraph(*model.mutable_graph(), OpsetOf(model.opset_import(), 0));
    OARLOCK_ENFORCE(graph->captures.empty(), "value ", Quoted(graph->captures[0]),
                    " is read, but nothing defines it");

    std::unordered_map<std::string, Tensor> constants(graph->constants.begin(),
                                                      graph->constants.end());
    ModelDef result{.graph = graph};
    std::unordered_set<std::string> names;
    for (const onnx::ValueInfoProto& input : model.graph().input()) {
      TryRead("input", input.name(), "", [&] {
        OARLOCK_ENFORCE(names.insert(input.name()).second, "it is defined twice");
        InputSpec& spec = result.inputs.emplace_back(SpecOf(input.name(), input.type()));
        if (constants.contains(spec.name)) spec.default_value = constants.at(spec.name);
      });
    }
    // An initializer that has an input's name is that input's default value, and not a constant.
    std::erase_if(graph->constants,
                  [&](const auto& constant) { return names.contains(constant.first); });
    std::ranges::stable_partition(
        result.inputs, [](const InputSpec& spec) { return !spec.default_value.defined(); });
    if (!missing_.empty())
      Fail(ErrorCode::kUnsupported, "the model needs what is not supported:\n  ",
           Join(missing_, "\n  "));
    for (InputSpec& spec : result.inputs) {
      if (spec.is_optional && !spec.default_value.defined())
        spec.default_value = NoValue(spec.dtype);
      may_have_sequences_ = may_have_sequences_ || spec.is_sequence;
    }
    if (may_have_sequences_) SplitSequences(result);
    return result;
  }

 private:
  // Calls `read`. If that meets an unsupported feature, the message is recorded after `prefix`, and
  // reading goes on to find the others. Any other error is rethrown with `what` and `name` in
  // front.
  void TryRead(std::string_view what, const std::string& name, const std::string& prefix,
               FunctionRef<void()> read) {
    try {
      read();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnsupported)
        Fail(error.code(), what, " ", Quoted(name), ": ", error.what());
      missing_.insert(prefix + error.what());
    }
  }

  // Returns the version of the standard domain in `opsets`, or `opset` if they do not name it.
  int OpsetOf(const Opsets& opsets, int opset) {
    for (const auto& entry : opsets) {
      if (!IsStandard(entry.domain())) continue;
      OARLOCK_ENFORCE(entry.version() > 0, "the model names opset ", entry.version());
      if (entry.version() > kNewestOpset)
        missing_.insert(StrCat("opset ", entry.version(), " (up to ", kNewestOpset, " work)"));
      opset = static_cast<int>(std::min<int64_t>(entry.version(), kNewestOpset + 1));
    }
    return opset;
  }

  std::shared_ptr<GraphDef> ReadGraph(onnx::GraphProto& proto, int opset) {
    auto graph = std::make_shared<GraphDef>();
    std::unordered_set<std::string> initialized;
    const auto paired =
        FindPairedWeights(proto, [&](const onnx::NodeProto& node) { return TakesPairs(node); });
    paired_.insert(paired.begin(), paired.end());
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      Tensor& constant =
          graph->constants.emplace_back(*initialized.insert(tensor.name()).first, Tensor()).second;
      TryRead("initializer", tensor.name(), "", [&] {
        constant = paired.contains(tensor.name()) ? TakePairs(tensor, source_)
                                                  : TakeTensor(tensor, source_);
      });
    }
    for (onnx::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      const std::string& name = *initialized.insert(sparse.values().name()).first;
      Tensor& constant = graph->constants.emplace_back(name, Tensor()).second;
      TryRead("initializer", name, "", [&] { constant = TakeTensor(sparse, source_); });
    }
    for (const auto& input : proto.input()) {
      if (!initialized.contains(input.name())) graph->inputs.push_back(input.name());
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      graph->outputs.push_back(output.name());
      try {
        graph->declared.push_back(SpecOf(output.name(), output.type()));
      } catch (const Error&) {
        continue;  // An output can be computed without a usable declaration.
      }
    }
    ReadNodes(*proto.mutable_node(), opset, *graph);
    for (const std::string& name : paired) paired_.erase(name);
    return graph;
  }

  bool TakesPairs(const onnx::NodeProto& node) const {
    const std::string name = QualifiedName(node);
    return (name == "DequantizeLinear" || name == "com.microsoft.DequantizeLinear" ||
            name == "com.microsoft.GatherBlockQuantized") &&
           !ops_.host_converter(name) &&
           !functions_.contains({node.domain(), node.op_type(), node.overload()});
  }

  // Adds the nodes to `graph` in topological order. Constant nodes become its constants.
  void ReadNodes(Nodes& protos, int opset, GraphDef& graph) {
    CheckNesting(++nesting_);
    std::vector<NodeDef> nodes;
    for (onnx::NodeProto& proto : protos) {
      NodeDef node{.op_type = Printable(QualifiedName(proto)),
                   .opset = opset,
                   .inputs = {proto.input().begin(), proto.input().end()},
                   .outputs = {proto.output().begin(), proto.output().end()}};
      OARLOCK_ENFORCE(!proto.op_type().empty(), "a node has no op");
      OARLOCK_ENFORCE(!node.outputs.empty(), "a node of op ", node.op_type, " has no outputs");
      TryRead(node.op_type, node.outputs[0], node.op_type + " with ",
              [&] { ResolveNode(proto, node); });
      node.has_paired_weights = !node.inputs.empty() && paired_.contains(node.inputs[0]);
      may_have_sequences_ = may_have_sequences_ || absl::StrContains(node.op_type, "Sequence") ||
                            node.op_type == "Optional";
      ++graph.size;
      const auto count = [&](const GraphDef& inner) {
        graph.size += inner.size;
        CheckNesting(graph.depth = std::max(graph.depth, inner.depth + 1));
      };
      if (node.function) count(*node.function);
      for (const auto& entry : node.graphs) count(*entry.second);
      CheckNodeCount(graph.size);
      if (node.op_type == "Constant") {
        graph.constants.emplace_back(node.outputs[0], node.tensor);
      } else {
        nodes.push_back(std::move(node));
      }
    }
    SortTopologically(std::move(nodes), graph);
    for (const auto& node : graph.nodes) {
      if (node->host) continue;
      if (const std::string what = ops_.unsupported_feature(*node); !what.empty())
        missing_.insert(node->op_type + " with " + what);
    }
    --nesting_;
  }

  // Decides what implements a node: the host, one of the model's functions, a converter, or else a
  // function body from ONNX's library. If there is none, the op is recorded as missing.
  void ResolveNode(onnx::NodeProto& proto, NodeDef& node) {
    node.host = ops_.host_converter(QualifiedName(proto));
    if (node.host) {
      if (!IsStandard(proto.domain())) node.opset = versions_[proto.domain()];
      for (const onnx::AttributeProto& attribute : proto.attribute()) {
        if (attribute.has_g())
          Fail(ErrorCode::kUnsupported, "a subgraph, which a host cannot take");
      }
      return ReadAttributes(proto, node);
    }
    const auto local = functions_.find({proto.domain(), proto.op_type(), proto.overload()});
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
    if (standard && node.opset > kNewestOpset) return;
    const onnx::OpSchema* schema = standard ? SchemaOf(proto.op_type(), node.opset) : nullptr;
    const bool direct = ops_.has_converter(node.op_type) || node.op_type == "Constant";
    if (!direct && (schema == nullptr || !schema->HasFunction())) {
      missing_.insert(proto.domain() == "com.microsoft.nchwc" ? std::string(kBlockedOpsAdvice)
                                                              : node.op_type);
      return;
    }
    if (!standard) {
      if (versions_[proto.domain()] > 1)
        Fail(ErrorCode::kUnsupported, "version ", versions_[proto.domain()], " of its domain");
      return ReadAttributes(proto, node);
    }
    if (IsNewerThanLibrary(node.op_type, node.opset)) {
      RefuseLaterAttributes(proto, node.opset, schema);
      return ReadAttributes(proto, node);
    }
    // Some runtimes defined ops of their own under names that ONNX adopted later, so the meaning at
    // this opset is unknown.
    if (schema == nullptr)
      Fail(ErrorCode::kUnsupported, "opset ", node.opset, ", which has no such op");
    if (node.opset < kOldestOpset && schema != SchemaOf(proto.op_type(), kOldestOpset)) {
      Fail(ErrorCode::kUnsupported, "opset ", node.opset);
    }
    RefuseLaterAttributes(proto, node.opset, schema);
    // Verify refuses a deprecated op, but real models still hold such ops.
    if (!schema->Deprecated()) CallOnnx([&] { schema->Verify(proto); });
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
      if (a.type() == Proto::TYPE_PROTO && !node.host) {
        const InputSpec held = SpecOf(a.name(), a.tp());
        node.attributes.emplace(kHeldType, OnnxTypeOf(held.dtype));
        if (held.is_sequence) node.attributes.emplace(kHoldsSequence, true);
      }
      if (a.type() == Proto::GRAPH) {
        const GraphDef& graph = *(node.graphs[a.name()] = ReadGraph(*a.mutable_g(), node.opset));
        node.captures.insert(node.captures.end(), graph.captures.begin(), graph.captures.end());
      }
      // This throws for an unsupported element type, so that the import reports it rather than a
      // run.
      if (!node.host && (a.name() == "to" || a.name().ends_with("dtype")) && a.i() != 0)
        DTypeOfOnnx(a.i());
    }
    OARLOCK_ENFORCE(node.op_type != "Constant" || proto.attribute_size() == 1,
                    "it must have one attribute");
  }

  // Implements a node by the function body that ONNX's library has for its op.
  void UseFunction(const onnx::OpSchema& schema, const onnx::NodeProto& call, NodeDef& node) {
    Bindings defaults;
    for (const auto& [name, attribute] : schema.attributes()) {
      if (attribute.default_value.has_type()) defaults[name] = attribute.default_value;
    }
    // The op's first function body may be written for a later opset than the op's own first.
    const int opset = std::max(node.opset, schema.function_opset_versions()[0]);
    node.function = Instantiate(*schema.GetFunction(opset), call, std::move(defaults), opset);
  }

  // Returns a function's body with the call's attributes bound; `bindings` holds their defaults.
  // ONNX's own inliner is not used, because it drops default attributes and has no bound on
  // recursion. Equal calls share one body, so a model whose calls multiply is counted and refused
  // without being expanded.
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
    BindAttributes(nodes, bindings);
    auto body = std::make_shared<GraphDef>();
    body->inputs.assign(function.input().begin(), function.input().end());
    body->outputs.assign(function.output().begin(), function.output().end());
    const auto outer = std::exchange(paired_, {});  // A function has names of its own.
    ReadNodes(nodes, opset, *body);
    paired_ = outer;
    return known = body;
  }

  TensorSource source_;
  ConverterSupport ops_;
  std::map<std::string, int> versions_;     // The model imports these versions of its domains.
  std::unordered_set<std::string> paired_;  // These are the visible weights that stay in pairs.
  bool may_have_sequences_ = false;
  // The model's own functions, by domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto*> functions_;
  // The bodies instantiated so far, by function, opset and the call's serialised attributes.
  std::map<std::tuple<const onnx::FunctionProto*, int, std::vector<std::string>>,
           std::shared_ptr<const GraphDef>>
      bodies_;
  std::set<std::string> missing_;  // These are the unsupported features found so far.
  int nesting_ = -1;               // The main graph has depth 0.
};

}  // namespace

ModelDef ReadDefinition(onnx::ModelProto& model, const TensorSource& source, ConverterSupport ops) {
  return Reader(source, std::move(ops)).ReadModel(model);
}

}  // namespace oarlock::internal
