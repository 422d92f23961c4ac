// Converts If, Loop and Scan. The branch that an If takes becomes part of the graph around it, so
// that ops fuse across its edges. A Loop or a Scan keeps its body as a program.

#include <algorithm>
#include <limits>
#include <mutex>

#include "oarlock/framework/graph/loop.h"
#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/converters/emit.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// One of a node's subgraphs, with the values from outside that it may read.
struct Subgraph {
  Subgraph(const ImportedNode& n, const std::string& attribute) : node(&n.def()) {
    const auto found = node->graphs.find(attribute);
    OARLOCK_ENFORCE(found != node->graphs.end(), "it has no graph ", Quoted(attribute));
    graph = found->second.get();
    for (size_t i = 0; i < node->captures.size(); ++i) present.push_back(n.capture(i).has_value());
  }

  // Names the captures. `next` gives the value for each that is present, in their order.
  Scope ScopeOfCaptures(FunctionRef<Value(const std::string& name)> next) const {
    Scope scope;
    for (size_t i = 0; i < present.size(); ++i) {
      const std::string& name = node->captures[i];
      scope[name] = present[i] ? std::optional(next(name)) : std::nullopt;
    }
    return scope;
  }

  // The program that holds the node outlives every plan of it.
  const NodeDef* node;
  const GraphDef* graph;
  std::vector<bool> present;
};

void AppendCaptures(const ImportedNode& n, std::vector<Value>& inputs) {
  for (size_t i = 0; i < n.def().captures.size(); ++i) {
    if (const std::optional<Value> capture = n.capture(i)) inputs.push_back(*capture);
  }
}

// Takes a subgraph's inputs and then its captures, and lowers to its nodes. It is an op apart from
// its If so that those nodes are not emitted again for each new shape.
struct Branch {
  static constexpr std::string_view kName = "branch";
  static constexpr bool kIgnoresShapes = true;
  Subgraph subgraph;

  std::pair<std::string_view, Arity> signature() const {
    return {kName, {0, Arity::kAny, static_cast<int>(subgraph.graph->outputs.size())}};
  }
  void Attributes(AttributeVisitor& v) const {
    if (v.key() != nullptr) v.key()->Add(subgraph.graph);
  }
  static TensorType Infer(const Inputs&) { AlwaysLowered(); }

  std::vector<Value> Lower(LowerBuilder& b) const {
    const std::vector<std::string>& names = subgraph.graph->inputs;
    auto next = static_cast<int>(names.size());
    Scope scope = subgraph.ScopeOfCaptures([&](const std::string&) { return b.in(next++); });
    for (int i = 0; i < std::ssize(names); ++i) scope[names[i]] = b.in(i);
    const auto add_constant = [&](const Tensor& t, const std::string&) { return b.Constant(t); };
    const auto add_op = [&](const Op& op, std::vector<Value> inputs, const Names&) {
      return b.AddMany(op, std::move(inputs));
    };
    EmitGraph(*subgraph.graph, scope, {add_constant, add_op});
    std::vector<Value> outputs;
    outputs.reserve(subgraph.graph->outputs.size());
    for (const std::string& name : subgraph.graph->outputs)
      outputs.push_back(RequireValue(scope, name));
    return outputs;
  }
};

Value ConvertIf(ImportedNode& n) {
  return n.SetAll(InlineSubgraph(n, n.Int(0) != 0 ? "then_branch" : "else_branch", {}));
}

// Makes the body of a LoopOp. A Loop's graph has the iteration and the condition as inputs, and the
// condition as an output. A Scan's has none of these, and instead gets a slice of `scanned`
// invariants.
Program MakeBody(const Subgraph& subgraph, bool is_scan, size_t scanned) {
  const GraphDef& graph = *subgraph.graph;
  Program body;
  std::vector<Value> inputs;
  if (is_scan) inputs = {body.Input({"iteration"}), body.Input({"condition"})};
  for (const std::string& name : graph.inputs) inputs.push_back(body.Input({name}));
  Scope scope =
      subgraph.ScopeOfCaptures([&](const std::string& name) { return body.Input({name}); });
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value input = inputs[i + (is_scan ? 2 : 0)];
    const std::string& name = graph.inputs[i];
    scope[name] =
        i + scanned < graph.inputs.size() ? input : body.Add(Gather{}, {input, inputs[0]}, name);
  }
  EmitGraph(graph, scope, body);
  if (is_scan) body.Output("condition", inputs[1]);
  for (const std::string& name : graph.outputs) body.Output(name, RequireValue(scope, name));
  return body;
}

std::shared_ptr<const Program> BodyOf(const Subgraph& subgraph, bool is_scan, size_t scanned) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const Program>& body = subgraph.node->bodies[subgraph.present];
  if (body == nullptr) body = std::make_shared<const Program>(MakeBody(subgraph, is_scan, scanned));
  return body;
}

// A node may leave out outputs at the end of those that its body gives.
Value SetLoopOutputs(ImportedNode& n, const std::vector<Value>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) n.Set(i, outputs[i]);
  return outputs[0];
}

Value ConvertLoop(ImportedNode& n) {
  const Subgraph subgraph(n, "body");
  const GraphDef& graph = *subgraph.graph;
  const size_t carried = std::max<size_t>(n.num_inputs(), 2) - 2;
  OARLOCK_ENFORCE(graph.inputs.size() == 2 + carried, "its body must have ", 2 + carried,
                  " inputs, not ", graph.inputs.size());
  OARLOCK_ENFORCE(graph.outputs.size() > std::max<size_t>(carried, 1), "its body has only ",
                  graph.outputs.size(), " outputs");
  std::vector<Value> inputs = {n.has(0) ? n.in(0) : n.Scalar(DType::kI64, 0x1p62),
                               n.has(1) ? n.in(1) : n.Scalar(DType::kBool, 1)};
  for (size_t i = 0; i < carried; ++i) inputs.push_back(n.in(2 + i));
  AppendCaptures(n, inputs);
  const LoopOp loop{BodyOf(subgraph, /*is_scan=*/false, 0), static_cast<int>(carried), n.has(1)};
  return SetLoopOutputs(n, n.builder().AddMany(loop, inputs));
}

// Takes the states and then the scanned inputs, and returns the final states and the stacked
// outputs.
std::vector<Value> AddScan(ImportedNode& n, const std::vector<Value>& operands) {
  const Subgraph subgraph(n, "body");
  const GraphDef& graph = *subgraph.graph;
  const auto scanned = n.Get<int64_t>("num_scan_inputs");
  OARLOCK_ENFORCE(scanned > 0 && scanned <= std::ssize(operands), "it cannot scan ", scanned,
                  " of its inputs");
  const int64_t carried = std::ssize(operands) - scanned;
  OARLOCK_ENFORCE(graph.inputs.size() == operands.size() && !graph.outputs.empty() &&
                      std::ssize(graph.outputs) >= carried,
                  "its body must have ", operands.size(), " inputs, and an output for each state");
  const auto setting = [&](std::string_view attribute, int64_t i) {
    const auto list = n.Get<std::vector<int64_t>>(attribute);
    OARLOCK_ENFORCE(list.empty() || i < std::ssize(list), Quoted(attribute), " is too short");
    return list.empty() ? 0 : list[i];
  };
  const Slice backwards{{-1}, {std::numeric_limits<int64_t>::min()}, {0}, {-1}};

  std::vector<Value> inputs = {Value(), n.Scalar(DType::kBool, 1)};
  inputs.insert(inputs.end(), operands.begin(), operands.begin() + carried);
  int64_t length = 0;
  for (int64_t i = 0; i < scanned; ++i) {
    const Value x = MoveAxis(n, operands[carried + i], setting("scan_input_axes", i), 0);
    OARLOCK_ENFORCE(i == 0 || n.type(x).dims[0] == length, "the scanned inputs differ in length");
    length = n.type(x).dims[0];
    const bool reversed = setting(n.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
    inputs.push_back(reversed ? n(backwards, x) : x);
  }
  inputs[0] = n.Scalar(DType::kI64, static_cast<double>(length));
  AppendCaptures(n, inputs);

  const LoopOp loop{BodyOf(subgraph, /*is_scan=*/true, scanned), static_cast<int>(carried),
                    /*tests_condition=*/false};
  std::vector<Value> outputs = n.builder().AddMany(loop, inputs);
  for (int64_t i = 0; carried + i < std::ssize(outputs); ++i) {
    Value& y = outputs[carried + i];
    if (setting("scan_output_directions", i) != 0) y = n(backwards, y);
    y = MoveAxis(n, y, 0, setting("scan_output_axes", i));
  }
  return outputs;
}

// At opset 8, every value has a batch axis, and input 0 may give the length of each sample.
Value ConvertBatchedScan(ImportedNode& n) {
  constexpr int64_t kMaxBatch = 256;
  const size_t last = n.num_inputs() - 1;
  const int64_t batch = n.dim(last, 0);
  const int64_t steps = n.dim(last, 1);
  if (batch == 0 || batch > kMaxBatch)
    Fail(ErrorCode::kUnsupported, "at opset 8, a batch that is empty or above ", kMaxBatch);
  OARLOCK_ENFORCE(!n.has(0) || n.dims(0) == Dims{batch}, "it needs a length for each of the batch");
  const std::vector<int64_t> lengths =
      n.has(0) ? n.LongList(0) : std::vector<int64_t>(batch, steps);
  const int64_t carried =
      static_cast<int64_t>(last) - std::max<int64_t>(n.Get<int64_t>("num_scan_inputs"), 0);
  std::vector<std::vector<Value>> results;
  for (int64_t sample = 0; sample < batch; ++sample) {
    OARLOCK_ENFORCE(lengths[sample] >= 0 && lengths[sample] <= steps, "a length is out of range");
    std::vector<Value> operands(last);
    for (int64_t i = 0; i < std::ssize(operands); ++i) {
      operands[i] = n(Squeeze{{0}}, n.Sliced(n.in(i + 1), 0, sample, sample + 1));
      if (i >= carried) operands[i] = WithLength(n, operands[i], 0, lengths[sample]);
    }
    const std::vector<Value> outputs = AddScan(n, operands);
    results.resize(outputs.size());
    for (int64_t i = 0; i < std::ssize(outputs); ++i)
      results[i].push_back(i < carried ? outputs[i] : WithLength(n, outputs[i], 0, steps));
  }
  std::vector<Value> stacked(results.size());
  for (size_t i = 0; i < results.size(); ++i) stacked[i] = n(Stack{}, results[i]);
  return SetLoopOutputs(n, stacked);
}

Value ConvertScan(ImportedNode& n) {
  if (n.opset() < 9) return ConvertBatchedScan(n);
  OARLOCK_ENFORCE(n.given().size() == n.num_inputs(), "an input is missing");
  return SetLoopOutputs(n, AddScan(n, n.given()));
}

}  // namespace

std::vector<Value> InlineSubgraph(ImportedNode& n, const std::string& attribute,
                                  std::vector<Value> inputs) {
  const Branch branch{{n, attribute}};
  const GraphDef& graph = *branch.subgraph.graph;
  OARLOCK_ENFORCE(!graph.outputs.empty(), Quoted(attribute), " has no outputs");
  OARLOCK_ENFORCE(graph.inputs.size() == inputs.size(), Quoted(attribute), " must have ",
                  inputs.size(), " inputs");
  AppendCaptures(n, inputs);
  return n.builder().AddMany(branch, inputs);
}

Converters ControlConverters() {
  return {{"If", ConvertIf}, {"Loop", ConvertLoop}, {"Scan", ConvertScan}};
}

}  // namespace oarlock::internal
