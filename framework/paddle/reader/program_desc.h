// A Paddle program as its file has it, in structs that serve both formats. Unlike a value of a
// GraphDef, a variable here may be written more than once.

#ifndef OARLOCK_FRAMEWORK_PADDLE_READER_PROGRAM_DESC_H_
#define OARLOCK_FRAMEWORK_PADDLE_READER_PROGRAM_DESC_H_

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/program.h"

namespace oarlock::internal::paddle {

// The variables that an op reads or writes, by slot. The older format names its slots, and the
// newer one numbers them from "0".
using Slots = std::map<std::string, std::vector<std::string>>;

struct BlockDesc;

// Both readers give control flow the newer format's form. An "if" reads its condition from slot 0,
// and has two blocks. A "while" reads its condition from slot 0, and the first values of its
// block's arguments from the other slots. Its block yields the next condition and the next values.
struct OpDesc {
  std::string type;
  Slots inputs;
  Slots outputs;
  AttributeMap attributes;  // A dtype is given by Paddle's name for it, such as "float32".
  std::vector<BlockDesc> blocks;
};

// An op of this type gives its output some value, unless that has one.
inline constexpr std::string_view kDeclare = "declare";

struct BlockDesc {
  std::vector<std::string> arguments;
  std::vector<OpDesc> ops;
  std::vector<std::string> yields;
};

// A tensor that the model declares, and the variable that holds it. A dim of -1 is left open.
struct Declaration {
  std::string variable;
  std::string name;
  std::string dtype;
  Dims dims;
};

struct ProgramDesc {
  bool is_legacy = false;  // The older format has other names for many ops.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Declaration> parameters;
  BlockDesc main;
};

// These parse a .json file and a .pdmodel file.
ProgramDesc ReadJsonProgram(std::string_view bytes);
ProgramDesc ReadLegacyProgram(std::string_view bytes);

// Makes one attribute of a list of numbers. It holds integers unless one of them is a float.
inline Attribute ListOf(const std::vector<Attribute>& numbers) {
  const auto as = [&]<class T>(std::vector<T> list) {
    for (const Attribute& number : numbers) number.Get(list.emplace_back());
    return Attribute(std::move(list));
  };
  const auto is_float = [](const Attribute& a) { return std::holds_alternative<double>(a.held()); };
  return std::ranges::any_of(numbers, is_float) ? as(std::vector<double>())
                                                : as(std::vector<int64_t>());
}

// Says whether an attribute only records where in the user's code an op came from.
inline bool IsProvenance(std::string_view attribute) {
  return attribute.starts_with("op_") || attribute == "struct_name";
}

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_READER_PROGRAM_DESC_H_
