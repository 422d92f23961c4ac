// Reads a .json file, which holds a program in PIR, Paddle's newer representation. Its keys are
// short:
//
//   "#"  the name of an op or of a type, after the number of its dialect
//   "A"  an op's attributes, each with a name "N" and a typed value "AT"
//   "D"  the data of an attribute or of a type; "VD" stands in for it if it is not finite
//   "I"  an op's inputs, and "O" its outputs, each with an id "%". An output has a type "TT".

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <unordered_map>
#include <utility>

#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/framework/paddle/reader/program_desc.h"

namespace oarlock::internal::paddle {
namespace {

using Json = nlohmann::json;
using Variables = std::vector<std::string>;

constexpr int64_t kNewestVersion = 4;

const Json::array_t& ListAt(const Json& object, const char* key) {
  return object.at(key).get_ref<const Json::array_t&>();
}
const std::string& TextOf(const Json& text) { return text.get_ref<const std::string&>(); }

// Drops the number of the dialect, and the prefix of a type.
std::string ShortName(const Json& named) {
  const std::string& name = TextOf(named.at("#"));
  const std::string rest = name.substr(name.find('.') + 1);
  return rest.starts_with("t_") ? rest.substr(2) : rest;
}

// Takes a bare number, or one with a type. Returns nothing for anything else.
std::optional<Attribute> NumberOf(const Json& given) {
  if (given.contains("VD")) {
    const std::string& text = TextOf(given["VD"]);
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return text == "INF" ? kInfinity : text == "-INF" ? -kInfinity : std::nan("");
  }
  const Json* data = given.contains("D") ? &given["D"] : &given;
  // A scalar of Paddle's own dialect is its dtype and then its value.
  if (data != &given && ShortName(given) == "a_scalar") data = &data->at(1);
  if (data->is_boolean()) return int64_t{data->get<bool>()};
  if (data->is_number_float()) return data->get<double>();
  if (data->is_number()) return data->get<int64_t>();
  return std::nullopt;
}

// Returns nothing for a kind of attribute that no converter reads, such as a place.
std::optional<Attribute> AttributeOf(const Json& given) {
  if (std::optional<Attribute> number = NumberOf(given)) return number;
  if (!given.contains("D")) return std::nullopt;
  const Json& data = given["D"];
  if (data.is_string()) return TextOf(data).starts_with("Undefined") ? "" : TextOf(data);
  if (!data.is_array()) return std::nullopt;
  std::vector<Attribute> numbers;
  for (const Json& element : data) {
    const std::optional<Attribute> number = NumberOf(element);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return ListOf(numbers);
}

// Returns the input that an op changes, if it works in place. The names of such ops end in an
// underscore. Two of them change only what training keeps.
std::optional<size_t> ChangedInput(const std::string& type) {
  if (!type.ends_with('_') || type == "batch_norm_" || type == "rnn_") return std::nullopt;
  return type == "assign_out_" ? 1 : 0;
}

// Refuses deep text before the parser spends memory on it. A block in a block adds 6 levels of
// JSON.
void CheckJsonDepth(std::string_view text) {
  constexpr int kLevelsOfOneOp = 24;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) CheckNesting((++depth - kLevelsOfOneOp) / 6);
    if (!in_string && (c == ']' || c == '}')) depth = std::max(depth - 1, 0);
  }
}

class JsonReader {
 public:
  ProgramDesc Read(const Json& file) && {
    const Json& base = file.at("base_code");
    OARLOCK_ENFORCE(base.at("magic") == "pir", "it is not a Paddle model");
    const auto version = base.at("version").get<int64_t>();
    if (version > kNewestVersion)
      Fail(ErrorCode::kUnsupported, "version ", version, " of Paddle's format (up to ",
           kNewestVersion, " work)");
    program_.main = ReadRegion(file.at("program").at("regions").at(0), 0);
    return std::move(program_);
  }

 private:
  // Returns the variables that a value stands for. A vector has one for each of its elements.
  const Variables& Define(const Json& value, int64_t id) {
    const auto [entry, is_new] = values_.try_emplace(id);
    OARLOCK_ENFORCE(is_new, "value ", id, " is defined twice");
    const Json& type = value.at("TT");
    if (ShortName(type) != "vec") return entry->second = {StrCat('%', id)};
    for (size_t i = 0; i < ListAt(type, "D").size(); ++i)
      entry->second.push_back(StrCat('%', id, '.', i));
    return entry->second;
  }

  const Variables& Find(const Json& operand) {
    const auto id = operand.at("%").get<int64_t>();
    const auto found = values_.find(id);
    OARLOCK_ENFORCE(found != values_.end(), "value ", id, " is read, but nothing defines it");
    CheckNodeCount(references_ += std::ssize(found->second) / 8);
    return found->second;
  }

  static Declaration Declare(const Json& value, const Variables& variables,
                             const std::string& name) {
    const Json& type = value.at("TT");
    if (ShortName(type) != "dtensor" || variables.size() != 1)
      Fail(ErrorCode::kUnsupported, Quoted(name), " is not a dense tensor");
    const auto dims = type.at("D").at(1).get<std::vector<int64_t>>();
    return {variables[0], name, ShortName(type.at("D").at(0)), {dims.begin(), dims.end()}};
  }

  BlockDesc ReadRegion(const Json& region, int depth) {
    CheckNesting(depth);
    const Json& given = region.at("blocks").at(0);
    BlockDesc block;
    for (const Json& argument : ListAt(given, "args")) {
      for (const std::string& variable : Define(argument, argument.at("#").get<int64_t>()))
        block.arguments.push_back(variable);
    }
    for (const Json& op : ListAt(given, "ops")) {
      if (ShortName(op) == "p") {
        const Json& value = op.at("O");
        program_.parameters.push_back(
            Declare(value, Define(value, value.at("%").get<int64_t>()), TextOf(op.at("A").at(3))));
      } else {
        ReadOp(op, depth, block);
      }
    }
    return block;
  }

  void ReadOp(const Json& given, int depth, BlockDesc& block) {
    OpDesc op{ShortName(given)};
    for (const Json& attribute : ListAt(given, "A")) {
      const std::string& name = TextOf(attribute.at("N"));
      const std::optional<Attribute> value = AttributeOf(attribute.at("AT"));
      if (value && !IsProvenance(name)) op.attributes.insert_or_assign(name, *value);
    }
    Variables all;
    const Json::array_t& inputs = ListAt(given, "I");
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Variables& variables = op.inputs[StrCat(i)] = Find(inputs[i]);
      all.insert(all.end(), variables.begin(), variables.end());
    }
    const Json::array_t& outputs = ListAt(given, "O");
    const auto id_of = [&](size_t i) { return outputs.at(i).at("%").get<int64_t>(); };
    const auto alias = [&](size_t i, const Variables& variables) {
      OARLOCK_ENFORCE(values_.emplace(id_of(i), variables).second, "value ", id_of(i),
                      " is defined twice");
    };
    const auto name = [&] { return std::get<std::string>(op.attributes.at("name").held()); };

    if (op.type == "yield") {
      block.yields = all;
    } else if (op.type == "data" || op.type == "feed") {
      program_.inputs.push_back(Declare(outputs.at(0), Define(outputs.at(0), id_of(0)), name()));
    } else if (op.type == "fetch") {
      program_.outputs.push_back(Declare(outputs.at(0), all, name()));
    } else if (op.type == "combine") {
      alias(0, all);
    } else if (TextOf(given.at("#")) == "0.split") {
      for (size_t i = 0; i < outputs.size(); ++i) alias(i, {all.at(i)});
    } else if (TextOf(given.at("#")) == "0.slice") {
      alias(0, {all.at(std::get<int64_t>(op.attributes.at("index").held()))});
    } else {
      const std::optional<size_t> changed = ChangedInput(op.type);
      if (op.type.ends_with('_')) op.type.pop_back();
      for (size_t i = 0; i < outputs.size(); ++i) {
        // The result of an op that works in place is another name for the same variable.
        if (changed && i == 0) alias(0, op.outputs["0"] = op.inputs[StrCat(*changed)]);
        if ((!changed || i > 0) && id_of(i) != 0)
          op.outputs[StrCat(i)] = Define(outputs[i], id_of(i));
      }
      for (size_t i = 0; given.contains("regions") && i < given["regions"].size(); ++i)
        op.blocks.push_back(ReadRegion(given["regions"].at(i), depth + 1));
      block.ops.push_back(std::move(op));
    }
  }

  std::unordered_map<int64_t, Variables> values_ = {
      {0, {}}};             // The id 0 is an input that is left out.
  int64_t references_ = 0;  // Vectors of vectors could otherwise grow exponentially.
  ProgramDesc program_;
};

}  // namespace

ProgramDesc ReadJsonProgram(std::string_view bytes) try {
  CheckJsonDepth(bytes);
  return JsonReader().Read(Json::parse(bytes));
} catch (const Json::exception& error) {
  Fail(ErrorCode::kInvalidArgument,
       "it is cut off or damaged: ", Printable(std::string_view(error.what()).substr(0, 300)));
} catch (const std::out_of_range&) {
  Fail(ErrorCode::kInvalidArgument, "it is damaged: an op lacks an operand or an attribute");
} catch (const std::bad_variant_access&) {
  Fail(ErrorCode::kInvalidArgument, "it is damaged: an attribute has the wrong type");
}

}  // namespace oarlock::internal::paddle
