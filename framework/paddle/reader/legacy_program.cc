// Reads a .pdmodel file, which is a ProgramDesc of Paddle's framework.proto.

#include <absl/strings/numbers.h>
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/framework/paddle/reader/dtypes.h"
#include "oarlock/framework/paddle/reader/message.h"
#include "oarlock/framework/paddle/reader/program_desc.h"

namespace oarlock::internal::paddle {
namespace {

// These are the numbers of the fields that are read, and then of the kinds of attribute and of
// variable.
enum ProgramField : uint8_t { kBlocks = 1 };
enum BlockField : uint8_t { kVariables = 3, kOps = 4 };
enum VariableField : uint8_t { kVariableName = 1, kVariableType = 2, kPersistable = 3 };
enum TypeField : uint8_t { kKind = 1, kDenseDesc = 3 };
enum OpField : uint8_t { kOpInputs = 1, kOpOutputs = 2, kOpType = 3, kOpAttributes = 4 };
enum class AttributeKind : uint8_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kVariable,
  kVariables,
  kDouble,
  kScalar,
  kScalars,
};
constexpr int64_t kDenseTensor = 7;
constexpr int64_t kTensorArray = 13;

// A scalar is a bool, an integer or a float, in field 2, 3 or 4.
Attribute ScalarOf(const Message& scalar) {
  if (!scalar.Doubles(4).empty()) return scalar.Double(4);
  return scalar.Integers(2).empty() ? scalar.Integer(3) : scalar.Integer(2);
}

void ReadLegacyAttribute(const Message& a, OpDesc& op) {
  const std::string name = a.String(1);
  if (IsProvenance(name)) return;
  const auto set = [&](const Attribute& value) { op.attributes.insert_or_assign(name, value); };
  switch (static_cast<AttributeKind>(a.Integer(2))) {
    using enum AttributeKind;
    case kInt:
      return set(a.Integer(3));
    case kFloat:
      return set(a.Float(4));
    case kString:
      return set(a.String(5));
    case kInts:
      return set(a.Integers(6));
    case kFloats:
      return set(a.Floats(7));
    case kBool:
      return set(a.Integer(10) != 0);
    case kBools:
      return set(a.Integers(11));
    case kBlock:
      return set(a.Integer(12));
    case kLong:
      return set(a.Integer(13));
    case kLongs:
      return set(a.Integers(15));
    case kDoubles:
      return set(a.Doubles(16));
    case kVariable:
      return op.inputs[name].push_back(a.String(17));
    case kDouble:
      return set(a.Double(19));
    case kScalar:
      return set(ScalarOf(a.Inner(20)));
    case kVariables:
      for (const std::string_view variable : a.Strings(18)) op.inputs[name].emplace_back(variable);
      return;
    case kScalars: {
      std::vector<Attribute> scalars;
      for (const std::string_view scalar : a.Strings(21))
        scalars.push_back(ScalarOf(Message(scalar)));
      return set(ListOf(scalars));
    }
    default:
      return;  // No op that is supported has a list of strings or of blocks.
  }
}

Slots ReadSlots(const Message& op, int field) {
  Slots slots;
  for (const std::string_view bytes : op.Strings(field)) {
    const Message slot(bytes);
    for (const std::string_view variable : slot.Strings(2))
      slots[slot.String(1)].emplace_back(variable);
  }
  return slots;
}

// Gives the attributes for dtypes and for literal values the form that the newer format has.
void ModerniseAttributes(AttributeMap& attributes) {
  AttributeMap changed;
  for (const auto& [name, value] : attributes) {
    const auto* code = std::get_if<int64_t>(&value.held());
    const auto* text = std::get_if<std::string>(&value.held());
    const bool is_empty = value == std::vector<int64_t>() || value == std::vector<double>();
    if (code != nullptr && (name == "dtype" || name == "out_dtype"))
      changed.insert_or_assign("dtype", *code < 0 ? "" : DTypeName(*code));
    if (name.ends_with("_values") && !is_empty) changed.insert_or_assign("values", value);
    if (text == nullptr || name != "str_value") continue;
    // The attribute "value" is only an f32.
    if (int64_t whole = 0; absl::SimpleAtoi(*text, &whole)) {
      changed.insert_or_assign("value", whole);
    } else if (double real = 0; absl::SimpleAtod(*text, &real)) {
      changed.insert_or_assign("value", real);
    }
  }
  changed.merge(attributes);
  attributes = std::move(changed);
}

std::string OnlyVariable(Slots& slots, const std::string& slot) {
  OARLOCK_ENFORCE(slots[slot].size() == 1, "an op needs one variable as its ", Quoted(slot));
  return slots[slot][0];
}

class LegacyReader {
 public:
  explicit LegacyReader(std::string_view bytes) : file_(bytes), blocks_(file_.Strings(kBlocks)) {}

  ProgramDesc Read() && {
    program_.main = ReadBlock(0, 0);
    for (const auto& [column, input] : feeds_) program_.inputs.push_back(input);
    for (const auto& [column, output] : fetches_) program_.outputs.push_back(output);
    return std::move(program_);
  }

 private:
  BlockDesc ReadBlock(int64_t index, int depth) {
    CheckNesting(depth);
    // A block that several ops shared could make the program exponentially large.
    OARLOCK_ENFORCE(index >= 0 && index < std::ssize(blocks_) && !blocks_[index].empty(), "block ",
                    index, " is missing, or is used twice");
    const Message given(std::exchange(blocks_[index], {}));
    BlockDesc block;
    for (const std::string_view variable : given.Strings(kVariables))
      ReadVariable(Message(variable), block);
    for (const std::string_view op : given.Strings(kOps)) ReadOp(Message(op), depth, block);
    return block;
  }

  void ReadVariable(const Message& variable, BlockDesc& block) {
    const std::string name = variable.String(kVariableName);
    const Message type = variable.Inner(kVariableType);
    if (type.Integer(kKind) == kTensorArray)
      block.ops.push_back({.type = "create_array", .outputs = {{"Out", {name}}}});
    if (type.Integer(kKind) != kDenseTensor) return;
    const Message tensor = type.Inner(kDenseDesc).Inner(1);
    const std::vector<int64_t> dims = tensor.Integers(2);
    const Declaration declared{
        name, name, DTypeName(tensor.Integer(1)), {dims.begin(), dims.end()}};
    if (declared_.emplace(name, declared).second && variable.Integer(kPersistable) != 0)
      program_.parameters.push_back(declared);
  }

  void ReadOp(const Message& given, int depth, BlockDesc& block) {
    OpDesc op{given.String(kOpType), ReadSlots(given, kOpInputs), ReadSlots(given, kOpOutputs)};
    for (const std::string_view attribute : given.Strings(kOpAttributes))
      ReadLegacyAttribute(Message(attribute), op);
    ModerniseAttributes(op.attributes);
    const auto number = [&](const std::string& name) {
      int64_t value = 0;
      OARLOCK_ENFORCE(op.attributes.contains(name), Quoted(op.type), " lacks ", Quoted(name));
      op.attributes.at(name).Get(value);
      return value;
    };
    if (op.type == "feed" || op.type == "fetch") {
      const bool feeds = op.type == "feed";
      const std::string name =
          feeds ? OnlyVariable(op.outputs, "Out") : OnlyVariable(op.inputs, "X");
      OARLOCK_ENFORCE(declared_.contains(name), Quoted(name), " is not declared as a tensor");
      (feeds ? feeds_ : fetches_).emplace(number("col"), declared_.at(name));
      return;
    }
    if (op.type == "while" || op.type == "conditional_block") {
      const bool loops = op.type == "while";
      const std::string condition = OnlyVariable(op.inputs, loops ? "Condition" : "Cond");
      OpDesc control{loops ? "while" : "if", {{"0", {condition}}}};
      control.blocks.push_back(ReadBlock(number("sub_block"), depth + 1));
      if (loops) control.blocks[0].yields = {condition};
      if (!loops) control.blocks.emplace_back();
      // The block may be the first to write its results. They need a value if it does not run.
      for (const std::string& result : op.outputs["Out"])
        block.ops.push_back({.type = std::string(kDeclare), .outputs = {{"0", {result}}}});
      op = std::move(control);
    }
    if (op.type == "write_to_array") op.inputs["Out"] = op.outputs["Out"];
    block.ops.push_back(std::move(op));
  }

  Message file_;
  std::vector<std::string_view> blocks_;
  std::unordered_map<std::string, Declaration> declared_;
  std::multimap<int64_t, Declaration> feeds_;
  std::multimap<int64_t, Declaration> fetches_;
  ProgramDesc program_{.is_legacy = true};
};

}  // namespace

ProgramDesc ReadLegacyProgram(std::string_view bytes) { return LegacyReader(bytes).Read(); }

}  // namespace oarlock::internal::paddle
