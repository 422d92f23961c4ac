// Parses --shapes and the arguments that name input files, and makes up the inputs that are not
// given.

#include "oarlock/tools/cli/inputs.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>
#include <random>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/sequence_format.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/npz.h"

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

std::string NamesOfInputs(const std::vector<InputSpec>& specs) {
  std::vector<std::string> names(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) names[i] = Quoted(specs[i].name);
  return names.empty() ? "none" : internal::Join(names);
}

// Returns the index of the input that a NAME=FILE argument names, or the number of inputs if it
// names none. Both the name and the path may contain '=', so the longest input name that matches is
// taken.
size_t InputFor(const std::vector<InputSpec>& specs, const std::string& argument) {
  size_t best = specs.size();
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!argument.starts_with(specs[i].name + "=")) continue;
    if (best == specs.size() || specs[i].name.size() > specs[best].name.size()) best = i;
  }
  return best;
}

// Returns the tensors for an input, which are two for a sequence. An archive must have an array of
// the input's name, or only one.
std::vector<Tensor> ReadInput(const std::filesystem::path& file, const InputSpec& spec,
                              int64_t max_bytes) {
  if (file.extension() == ".pb") return internal::ReadOnnxValue(file, spec, max_bytes);
  if (file.extension() != ".npz") {
    OARLOCK_ENFORCE(!spec.is_sequence, "input ", Quoted(spec.name),
                    " is a sequence, and needs a .pb or a .npz file");
    return {ReadNpy(file, max_bytes)};
  }
  NpzFile archive(file);
  const std::vector<std::string>& names = archive.names();
  if (spec.is_sequence) {
    std::vector<Tensor> tensors(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      tensors[i] = archive.Read(i, max_bytes).ToRowMajor();
      max_bytes -= tensors[i].size() * SizeOf(tensors[i].dtype());
    }
    return internal::SequenceOf(spec.dtype, tensors);
  }
  const size_t index = names.size() == 1 ? 0 : std::ranges::find(names, spec.name) - names.begin();
  OARLOCK_ENFORCE(index < names.size(), Quoted(file.string()), " has no array ", Quoted(spec.name));
  return {archive.Read(index, max_bytes)};
}

// Returns the inputs that the arguments give, and leaves the others undefined.
std::vector<Tensor> ReadArguments(const std::vector<InputSpec>& specs, const InputRequest& request,
                                  std::set<std::filesystem::path>& read) {
  std::vector<Tensor> inputs(specs.size());
  const auto set = [&](size_t i, const Tensor& tensor) {
    OARLOCK_ENFORCE(!inputs[i].defined(), "input ", Quoted(specs[i].name), " is given twice");
    inputs[i] = tensor;
  };
  for (const std::string& argument : request.arguments) {
    if (size_t i = InputFor(specs, argument); i < specs.size()) {
      const std::filesystem::path file =
          *read.insert(argument.substr(specs[i].name.size() + 1)).first;
      for (const Tensor& tensor : ReadInput(file, specs[i], request.max_tensor_bytes))
        set(i++, tensor);
      continue;
    }
    std::error_code ignored;
    OARLOCK_ENFORCE(
        argument.ends_with(".npz") &&
            (argument.find('=') == std::string::npos || std::filesystem::exists(argument, ignored)),
        Quoted(argument), " is not NAME=FILE.npy for an input of the model; its inputs are ",
        NamesOfInputs(specs));
    NpzFile archive(*read.insert(argument).first);
    for (size_t array = 0; array < archive.names().size(); ++array) {
      const std::string& name = archive.names()[array];
      const auto spec = std::ranges::find(specs, name, &InputSpec::name);
      OARLOCK_ENFORCE(spec != specs.end(), Quoted(argument), " has the array ", Quoted(name),
                      ", but the model's inputs are ", NamesOfInputs(specs));
      set(spec - specs.begin(), archive.Read(array, request.max_tensor_bytes));
    }
  }
  return inputs;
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
    const double value = IsFloat(type.dtype) || internal::IsStorageFloat(type.dtype)
                             ? (bits >> 8) * 0x1p-23 - 1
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

  std::vector<Tensor> inputs = ReadArguments(specs, request, read);
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!inputs[i].defined()) continue;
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
    OARLOCK_ENFORCE(!spec.is_sequence, "input ", Quoted(spec.name),
                    " is a sequence, which cannot be made up: give it a file");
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
