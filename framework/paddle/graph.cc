// Each write of a variable becomes a value with a name of its own. So a variable that a block
// changes becomes a result of the block's If, or a value that its Loop carries.

#include "oarlock/framework/paddle/graph.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/framework/onnx/reader/order.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/paddle/converters/converters.h"
#include "oarlock/framework/paddle/reader/dtypes.h"

namespace oarlock::internal::paddle {
namespace {

using Texts = std::vector<std::string>;

Tensor TensorOf(const Attribute& attribute) {
  return std::visit(
             []<class T>(const T& held) -> Tensor {
               if constexpr (std::is_same_v<T, std::string>) {
                 Fail(ErrorCode::kInvalidArgument, "an attribute has text in place of numbers");
               } else if constexpr (std::is_class_v<T>) {
                 return Tensor::FromVector({std::ssize(held)}, held);
               } else {
                 using Number = std::conditional_t<std::is_same_v<T, double>, double, int64_t>;
                 return Tensor::FromVector<Number>({}, {held});
               }
             },
             attribute.held())
      .AsConstant();
}

// Returns the variables of a slot, which has a number in one format and names in the other.
Texts VariablesIn(const Slots& slots, size_t number, std::string_view names = "") {
  Texts keys = SplitText(names, '|');
  keys.push_back(StrCat(number));
  for (const std::string& key : keys) {
    if (const auto found = slots.find(key); found != slots.end() && !found->second.empty())
      return found->second;
  }
  return {};
}

void CollectWrites(const OpDesc& op, std::set<std::string>& written) {
  for (const BlockDesc& block : op.blocks) {
    for (const OpDesc& inner : block.ops) {
      for (const auto& [slot, variables] : inner.outputs)
        written.insert(variables.begin(), variables.end());
      CollectWrites(inner, written);
    }
  }
}

// Tells the converters what they may leave out. The nodes are in the order in which they run.
void MarkWhatIsUnread(std::vector<NodeDef>& nodes, const Texts& outputs) {
  std::unordered_set<std::string> read(outputs.begin(), outputs.end());
  std::unordered_set<std::string> read_exactly = read;  // This is by more than a matmul.
  for (NodeDef& node : std::views::reverse(nodes)) {
    const bool is_exact = read_exactly.contains(node.outputs[0]);
    if (node.op_type == "softmax")
      node.attributes.insert_or_assign(std::string(kOnlyWeighs), !is_exact);
    if (node.op_type.ends_with("_with_index") && node.outputs.size() == 2 &&
        !read.contains(node.outputs[1]))
      node.outputs.pop_back();
    const bool weighs = node.op_type.starts_with("matmul") || node.op_type == "bmm" ||
                        (node.op_type == "dropout" && !is_exact);
    for (const Texts* values : {&node.inputs, &node.captures}) {
      read.insert(values->begin(), values->end());
      if (!weighs) read_exactly.insert(values->begin(), values->end());
    }
  }
}

class GraphMaker {
 public:
  explicit GraphMaker(const ProgramDesc& program) : program_(program) {}

  ModelGraph Make() && {
    ModelGraph model;
    Block main;
    for (const Declaration& input : program_.inputs) {
      Dims dims = input.dims;
      for (int64_t& dim : dims) dim = std::max<int64_t>(dim, -1);
      model.inputs.push_back({input.name, DTypeOf(input.dtype), dims});
      main.graph->inputs.push_back(Write(input.variable, main));
    }
    for (const Declaration& parameter : program_.parameters) {
      DTypeOf(parameter.dtype);
      main.graph->inputs.push_back(Write(parameter.variable, main));
    }
    Texts results;
    for (const Declaration& output : program_.outputs) results.push_back(output.variable);
    OARLOCK_ENFORCE(!results.empty(),
                    "it has no outputs: save it for inference, as paddle.jit.save does");
    model.graph = Finish(program_.main, results, main);
    if (!missing_.empty())
      Fail(ErrorCode::kUnsupported, "the model needs what is not supported:\n  ",
           Join(missing_, "\n  "));
    return model;
  }

 private:
  // A graph in the making. `values` has the current value of each variable that it has written.
  struct Block {
    const Block* outer = nullptr;
    std::shared_ptr<GraphDef> graph = std::make_shared<GraphDef>();
    std::vector<NodeDef> nodes;
    std::unordered_map<std::string, std::string> values;

    const std::string* Find(const std::string& variable) const {
      const auto found = values.find(variable);
      if (found != values.end()) return &found->second;
      return outer != nullptr ? outer->Find(variable) : nullptr;
    }
  };

  DType DTypeOf(const std::string& name) {
    const std::optional<DType> dtype = DTypeNamed(name);
    if (!dtype) missing_.insert("the dtype " + Printable(name));
    return dtype.value_or(DType::kF32);
  }

  std::string NewName(const std::string& stem) {
    CheckNodeCount(std::ssize(names_) / 8);
    std::string name = stem;
    while (name.empty() || !names_.insert(name).second) name = StrCat(stem, '#', ++renamed_);
    return name;
  }

  std::string Write(const std::string& variable, Block& block) {
    return block.values[variable] = NewName(variable);
  }

  std::string Read(const std::string& variable, const Block& block) {
    const std::string* value = block.Find(variable);
    OARLOCK_ENFORCE(value != nullptr, "variable ", Quoted(variable),
                    " is read, but nothing writes it");
    if (const auto found = uncomputed_.find(*value); found != uncomputed_.end())
      missing_.insert(found->second);
    return *value;
  }

  Texts ReadAll(Texts variables, const Block& block) {
    for (std::string& variable : variables) variable = Read(variable, block);
    return variables;
  }

  std::string AddConstant(const Attribute& value, Block& block) {
    return block.graph->constants.emplace_back(NewName("attribute"), TensorOf(value)).first;
  }

  // Adds a block's ops, and returns its graph, whose outputs are the last values of `results`.
  std::shared_ptr<const GraphDef> Finish(const BlockDesc& desc, const Texts& results,
                                         Block& block) {
    for (const OpDesc& op : desc.ops) {
      CheckNodeCount(++ops_);
      if (op.type == "if" || op.type == "while") {
        AddControl(op, block);
      } else if (op.type == kDeclare) {
        for (const std::string& variable : VariablesIn(op.outputs, 0)) {
          if (block.Find(variable) == nullptr) block.values[variable] = AddConstant(0, block);
        }
      } else {
        AddOp(op, block);
      }
    }
    block.graph->outputs = ReadAll(results, block);
    MarkWhatIsUnread(block.nodes, block.graph->outputs);
    if (missing_.empty()) SortTopologically(std::move(block.nodes), *block.graph);
    return block.graph;
  }

  void AddControl(const OpDesc& op, Block& block) {
    const bool loops = op.type == "while";
    const Texts condition = VariablesIn(op.inputs, 0);
    OARLOCK_ENFORCE(op.blocks.size() == (loops ? 1 : 2) && condition.size() == 1, "an op ",
                    Quoted(op.type), " lacks a block or its condition");
    std::set<std::string> changed;
    CollectWrites(op, changed);
    std::erase_if(changed,
                  [&](const std::string& variable) { return block.Find(variable) == nullptr; });
    const auto and_changed = [&](Texts variables) {
      variables.insert(variables.end(), changed.begin(), changed.end());
      return variables;
    };
    const auto from_slot = [&](const Slots& slots, size_t first) {
      Texts variables;
      for (size_t i = first; i < slots.size(); ++i)
        std::ranges::copy(VariablesIn(slots, i), std::back_inserter(variables));
      return and_changed(variables);
    };

    NodeDef node = NewestNode(loops ? "Loop" : "If", 0, 0, {});
    node.inputs = ReadAll(loops ? from_slot(op.inputs, 0) : condition, block);
    if (loops) node.inputs.insert(node.inputs.begin(), "");  // There is no trip count.
    for (size_t i = 0; i < op.blocks.size(); ++i) {
      Block inner{&block};
      if (loops) {
        inner.graph->inputs = {NewName("iteration"), NewName("condition")};
        for (const std::string& variable : and_changed(op.blocks[i].arguments))
          inner.graph->inputs.push_back(Write(variable, inner));
      }
      const auto graph = Finish(op.blocks[i], and_changed(op.blocks[i].yields), inner);
      node.graphs[loops ? "body" : i == 0 ? "then_branch" : "else_branch"] = graph;
      node.captures.insert(node.captures.end(), graph->captures.begin(), graph->captures.end());
    }
    for (const std::string& variable : from_slot(op.outputs, 0))
      node.outputs.push_back(Write(variable, block));
    if (!node.outputs.empty()) block.nodes.push_back(std::move(node));
  }

  void AddOp(const OpDesc& op, Block& block) {
    const Signature* signature = FindSignature(op.type, program_.is_legacy);
    NodeDef node = NewestNode(Printable(op.type), 0, 0, op.attributes);
    if (signature != nullptr) {
      node.converter = signature->convert;
      AdaptAttributes(*signature, node.attributes);
      BindInputs(op, *signature, node, block);
    } else {
      missing_.insert(node.op_type);
    }
    Texts computed;
    const Texts slots = SplitText(signature != nullptr ? signature->outputs : "", ' ');
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] != "-")
        std::ranges::copy(VariablesIn(op.outputs, i, slots[i]), std::back_inserter(computed));
    }
    // Batch norm lists the statistics that it reads among its outputs, and they keep their values.
    for (const auto& [slot, variables] : op.outputs) {
      for (const std::string& variable : variables) {
        if (block.Find(variable) == nullptr)
          uncomputed_[Write(variable, block)] =
              signature != nullptr ? StrCat(node.op_type, " with its output ", Quoted(slot))
                                   : node.op_type;
      }
    }
    for (const std::string& variable : computed) {
      const auto value = block.values.find(variable);
      const bool is_new = value != block.values.end() && uncomputed_.erase(value->second) > 0;
      node.outputs.push_back(is_new ? value->second : Write(variable, block));
    }
    if (!node.outputs.empty()) block.nodes.push_back(std::move(node));
  }

  void AdaptAttributes(const Signature& signature, AttributeMap& attributes) {
    for (const std::string& entry :
         SplitText(StrCat("data_layout=data_format ", signature.renamed), ' ')) {
      const size_t equals = entry.find('=');
      if (auto old = attributes.extract(entry.substr(0, equals)))
        attributes.insert_or_assign(entry.substr(equals + 1), old.mapped());
    }
    // ONNX's converters take a dtype by its number there.
    if (auto dtype = attributes.extract("dtype"); dtype && dtype.mapped() != Attribute("")) {
      std::string name;
      dtype.mapped().Get(name);
      attributes.emplace("dtype", OnnxTypeOf(DTypeOf(name)));
    }
  }

  void BindInputs(const OpDesc& op, const Signature& signature, NodeDef& node, Block& block) {
    Texts lists;
    const Texts slots = SplitText(signature.inputs, ' ');
    for (size_t i = 0; i < slots.size(); ++i) {
      std::string names = slots[i];
      if (names == "-") continue;
      const bool is_list = names.starts_with('*');
      const size_t equals = names.find('=');
      const std::string attribute = equals < names.size() ? names.substr(0, equals) : "";
      // An attribute of the older format may itself name variables.
      if (!attribute.empty()) names[equals] = '|';
      Texts values = ReadAll(VariablesIn(op.inputs, i, names.substr(is_list ? 1 : 0)), block);
      if (is_list) {
        lists.insert(lists.end(), values.begin(), values.end());
        continue;
      }
      OARLOCK_ENFORCE(values.size() <= 1 || !attribute.empty(), node.op_type,
                      " has a list for its input ", Quoted(names));
      const auto literal = node.attributes.extract(attribute);
      if (values.empty()) values = {literal ? AddConstant(literal.mapped(), block) : ""};
      if (values.size() > 1) {
        NodeDef joined{.op_type = "sizes",
                       .inputs = values,
                       .outputs = {NewName("sizes")},
                       .converter = JoinSizes};
        values = block.nodes.emplace_back(std::move(joined)).outputs;
      }
      node.inputs.push_back(values[0]);
    }
    node.inputs.insert(node.inputs.end(), lists.begin(), lists.end());
  }

  const ProgramDesc& program_;
  std::unordered_set<std::string> names_;
  int64_t renamed_ = 0;
  int64_t ops_ = 0;
  // These values are outputs that no converter gives. Each has what to report if it is read.
  std::unordered_map<std::string, std::string> uncomputed_;
  std::set<std::string> missing_;
};

}  // namespace

ModelGraph GraphOf(const ProgramDesc& program) { return GraphMaker(program).Make(); }

}  // namespace oarlock::internal::paddle
