// Parses --shapes and the NAME=FILE.npy arguments, and makes up the inputs that are not given.

#include "oarlock/tools/cli/inputs.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>
#include <random>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/tools/cli/npy.h"

namespace oarlock::cli {
namespace {

using internal::Quoted;
// Maps an input's name to its shape, or a symbolic dim's name to a list of one size.
using Sizes = std::map<std::string, Dims>;

bool IsSymbol(const std::vector<InputSpec>& specs, const std::string& name) {
  return std::ranges::any_of(
      specs, [&](const InputSpec& spec) { return std::ranges::count(spec.symbols, name) > 0; });
}

// Parses a flag such as "batch=4,x=4x3x8x8". A number without a name continues the shape before it,
// so "x=4,3,8,8" works too.
Sizes ParseShapes(const std::string& flag, const std::vector<InputSpec>& specs) {
  const auto require = [&](bool holds, const auto&... message) {
    if (!holds) Fail(ErrorCode::kInvalidOption, "--shapes ", message...);
  };
  Sizes sizes;
  Dims* current = nullptr;
  for (std::string item : internal::SplitText(flag, ',')) {
    const size_t equals = item.rfind('=');
    if (equals != std::string::npos) {
      const auto [entry, fresh] = sizes.emplace(item.substr(0, equals), Dims());
      require(fresh, "names ", Quoted(entry->first), " twice");
      current = &entry->second;
      item.erase(0, equals + 1);
    }
    require(current != nullptr, "has ", Quoted(item), "; write batch=4,width=320 or x=4x3x224x224");
    for (const std::string& number : internal::SplitText(item, 'x')) {
      int64_t size = -1;
      require(absl::SimpleAtoi(number, &size) && size >= 0, "has ", Quoted(number),
              ", which is no size");
      current->push_back(size);
    }
  }
  for (const auto& [name, dims] : sizes) {
    const bool is_input = std::ranges::count(specs, name, &InputSpec::name) > 0;
    require(is_input || (!name.empty() && IsSymbol(specs, name)), "names ", Quoted(name),
            ", which is neither an input nor a symbolic dim of the model");
    require(is_input || dims.size() == 1, "needs one size for ", Quoted(name));
  }
  return sizes;
}

// Returns the index of the input that a NAME=FILE.npy argument names. Both the name and the path
// may contain '=', so the longest input name that matches is taken.
size_t InputFor(const std::vector<InputSpec>& specs, const std::string& argument) {
  size_t best = specs.size();
  std::vector<std::string> names;
  for (size_t i = 0; i < specs.size(); ++i) {
    names.push_back(Quoted(specs[i].name));
    if (!argument.starts_with(specs[i].name + "=")) continue;
    if (best == specs.size() || specs[i].name.size() > specs[best].name.size()) best = i;
  }
  OARLOCK_ENFORCE(best < specs.size(), Quoted(argument),
                  " is not NAME=FILE.npy for an input of the model; its inputs are ",
                  names.empty() ? "none" : internal::Join(names));
  return best;
}

// Records the size that `dims` gives each of the input's symbolic dims. A symbol that already has a
// size keeps it.
void BindSymbols(const InputSpec& spec, const Dims& dims, Sizes& symbols) {
  if (std::ssize(spec.symbols) != dims.size()) return;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (!spec.symbols[axis].empty()) symbols.emplace(spec.symbols[axis], Dims{dims[axis]});
  }
}

// Returns the input's declared shape with its symbols replaced by their sizes. A dim that is still
// unknown becomes 1, and sets `guessed`.
Dims ShapeFor(const InputSpec& spec, const Sizes& symbols, bool& guessed) {
  OARLOCK_ENFORCE(spec.dims.has_value(), "input ", Quoted(spec.name),
                  " has no declared shape: give it a file, or a shape with --shapes");
  Dims dims = *spec.dims;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] >= 0) continue;
    const auto found = spec.symbols.empty() ? symbols.end() : symbols.find(spec.symbols[axis]);
    guessed = guessed || found == symbols.end();
    dims[axis] = found == symbols.end() ? 1 : found->second[0];
  }
  return dims;
}

// Throws if an input has neither a file nor a default value.
void RequireAll(const std::vector<InputSpec>& specs, const std::vector<Tensor>& inputs) {
  std::vector<std::string> missing;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!inputs[i].defined() && !specs[i].default_value.defined())
      missing.push_back(Quoted(specs[i].name));
  }
  OARLOCK_ENFORCE(missing.empty(), "no file is given for input ", internal::Join(missing),
                  ": add NAME=FILE.npy, or --seed_missing for made-up values");
}

}  // namespace

Tensor SeededTensor(const TensorType& type, uint32_t seed) {
  Tensor tensor = Tensor::Empty(type.dtype, type.dims);
  // The values come from the generator's raw bits, because the standard distributions give
  // different results in different C++ libraries.
  std::mt19937 random(seed);
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    const auto bits = static_cast<uint32_t>(random());
    const double value = IsFloat(type.dtype)          ? (bits >> 8) * 0x1p-23 - 1
                         : type.dtype == DType::kBool ? bits % 2
                         : SizeOf(type.dtype) >= 4    ? 1
                                                      : bits % 4 + 1;
    internal::StoreDouble(type.dtype, value, tensor.mutable_raw() + i * SizeOf(type.dtype));
  }
  return tensor;
}

std::vector<Tensor> GatherInputs(const std::vector<InputSpec>& specs, const InputRequest& request,
                                 std::set<std::filesystem::path>& read, std::ostream& notes) {
  const Sizes sizes = ParseShapes(request.shapes, specs);
  Sizes symbols = sizes;
  std::erase_if(symbols, [](const auto& entry) { return entry.second.size() != 1; });
  // This tells whether --shapes gives the input's whole shape. If a name is both an input and a
  // symbol, a single size is taken to be the symbol's.
  const auto whole_shape = [&](const InputSpec& spec) {
    return sizes.contains(spec.name) &&
           !(symbols.contains(spec.name) && IsSymbol(specs, spec.name));
  };

  std::vector<Tensor> inputs(specs.size());
  for (const std::string& argument : request.arguments) {
    const size_t i = InputFor(specs, argument);
    OARLOCK_ENFORCE(!inputs[i].defined(), "input ", Quoted(specs[i].name), " is given twice");
    const std::filesystem::path file = argument.substr(specs[i].name.size() + 1);
    inputs[i] = ReadNpy(file, request.max_tensor_bytes);
    read.insert(file);
    OARLOCK_ENFORCE(!whole_shape(specs[i]) || sizes.at(specs[i].name) == inputs[i].dims(),
                    "the file of input ", Quoted(specs[i].name), " has shape ", inputs[i].dims(),
                    ", and --shapes gives another");
    BindSymbols(specs[i], inputs[i].dims(), symbols);
  }
  if (!request.may_seed) RequireAll(specs, inputs);
  for (const InputSpec& spec : specs) {
    if (whole_shape(spec)) BindSymbols(spec, sizes.at(spec.name), symbols);
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    if (inputs[i].defined() || specs[i].default_value.defined()) continue;
    const InputSpec& spec = specs[i];
    bool guessed = false;
    const TensorType type{
        spec.dtype, whole_shape(spec) ? sizes.at(spec.name) : ShapeFor(spec, symbols, guessed)};
    internal::CheckSize(type, request.max_tensor_bytes);
    inputs[i] = SeededTensor(type, i + 1);
    notes << "input " << Quoted(spec.name) << " was not given: using seeded values, "
          << ToString(type) << (guessed ? " (1 for each open dim; set them with --shapes)" : "")
          << "\n";
  }
  return inputs;
}

}  // namespace oarlock::cli
