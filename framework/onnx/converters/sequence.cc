// Converts the ops on sequences and optionals. The reader has made two inputs or outputs of each
// sequence: its elements, and the table of their shapes. See reader/sequence_format.h.

#include <algorithm>
#include <numeric>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/sequence_format.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

constexpr int64_t kMaxSequenceLength = 1 << 20;
// Each tensor that has to be handled alone adds nodes to the graph.
constexpr int64_t kMaxUnrolled = 1 << 14;

// Reads the sequence that starts at one of a node's inputs.
class SequenceInput {
 public:
  SequenceInput(ImportedNode& n, size_t input)
      : n_(n), elements_(n.in(input)), table_(n.in(input + 1)) {
    OARLOCK_ENFORCE(!IsNoValue(n.dims(input)), "the optional sequence has no value");
    OARLOCK_ENFORCE(
        n.rank(input) == 1 &&
            n.type(table_) == (TensorType{DType::kI64, {n.dim(input + 1, 0), kMaxRank}}),
        "input ", input, " is not a sequence");
  }

  int64_t size() const { return n_.type(table_).dims[0]; }

  // Returns the position in an optional input, with a negative one counted from the end.
  int64_t Position(size_t input, int64_t last) {
    const int64_t given = n_.has(input) ? n_.Int(input) : last;
    OARLOCK_ENFORCE(given >= -size() && given <= last && last >= 0, "position ", given,
                    " is out of range for a sequence of ", size());
    return given < 0 ? given + size() : given;
  }

  // Asking for the shapes may end a stage, so it is put off until they are needed.
  const std::vector<Dims>& shapes() {
    if (starts_.empty()) {
      shapes_ = ShapesInTable(n_.builder().Known(table_), n_.type(elements_).dims[0]);
      starts_ = {0};
      for (const Dims& dims : shapes_) starts_.push_back(starts_.back() + NumElements(dims));
    }
    return shapes_;
  }

  // These return the elements and the rows of the table for the tensors [first, last).
  Value Elements(int64_t first, int64_t last) {
    return n_.Sliced(elements_, 0, Start(first), Start(last));
  }
  Value Rows(int64_t first, int64_t last) { return n_.Sliced(table_, 0, first, last); }

  Value At(int64_t position) {
    const Dims dims = shapes()[position];
    return n_.Reshaped(Elements(position, position + 1), dims);
  }

 private:
  int64_t Start(int64_t position) {
    if (position == 0) return 0;
    if (position == size()) return n_.type(elements_).dims[0];
    shapes();
    return starts_[position];
  }

  ImportedNode& n_;
  Value elements_;
  Value table_;
  std::vector<Dims> shapes_;
  std::vector<int64_t> starts_;
};

Value Flattened(ImportedNode& n, Value x) { return n.Reshaped(x, {NumElements(n.type(x).dims)}); }
Value TableValue(ImportedNode& n, const std::vector<Dims>& shapes) {
  return n.builder().Constant(TableOfShapes(shapes));
}

// Sets the two outputs from `output` on to a sequence of these tensors, and returns the first.
Value SetSequence(ImportedNode& n, size_t output, std::vector<Value> tensors, DType dtype) {
  std::vector<Dims> shapes;
  for (Value& tensor : tensors) {
    shapes.push_back(n.type(tensor).dims);
    tensor = Flattened(n, tensor);
  }
  const Value elements =
      tensors.empty() ? n.builder().Constant(Tensor::Empty(dtype, {0})) : n(Concat{0}, tensors);
  n.Set(output, elements);
  n.Set(output + 1, TableValue(n, shapes));
  return elements;
}

// Replaces the tensors [first, last) of the sequence in input 0 by `added`, if there is one.
Value Splice(ImportedNode& n, SequenceInput& sequence, int64_t first, int64_t last,
             std::optional<Value> added) {
  std::vector<Value> elements = {sequence.Elements(0, first),
                                 sequence.Elements(last, sequence.size())};
  std::vector<Value> rows = {sequence.Rows(0, first), sequence.Rows(last, sequence.size())};
  if (added) {
    elements.insert(elements.begin() + 1, Flattened(n, *added));
    rows.insert(rows.begin() + 1, TableValue(n, {n.type(*added).dims}));
  }
  n.Set(1, n(Concat{0}, rows));
  return n(Concat{0}, elements);
}

Value ConvertSequenceInsert(ImportedNode& n) {
  SequenceInput sequence(n, 0);
  const int64_t position = sequence.Position(3, sequence.size());
  return Splice(n, sequence, position, position, n.in(2));
}

Value ConvertSequenceErase(ImportedNode& n) {
  SequenceInput sequence(n, 0);
  const int64_t position = sequence.Position(2, sequence.size() - 1);
  return Splice(n, sequence, position, position + 1, std::nullopt);
}

Value ConvertSequenceAt(ImportedNode& n) {
  SequenceInput sequence(n, 0);
  return sequence.At(sequence.Position(2, sequence.size() - 1));
}

// Neighbours of one shape are joined by a transpose, so that a long sequence needs few ops.
Value ConvertConcatFromSequence(ImportedNode& n) {
  SequenceInput sequence(n, 0);
  OARLOCK_ENFORCE(sequence.size() > 0, "the sequence is empty");
  const std::vector<Dims>& shapes = sequence.shapes();
  const bool stacks = n.Get("new_axis", false);
  const int axis = NormalizeAxis(n.Get<int64_t>("axis"), shapes[0].size() + (stacks ? 1 : 0));
  std::vector<Value> runs;
  for (int64_t first = 0, last = 0; first < sequence.size(); first = last) {
    Dims dims = shapes[first];
    OARLOCK_ENFORCE(dims.size() == shapes[0].size(), "the tensors differ in rank");
    while (last < sequence.size() && shapes[last] == dims) ++last;
    const Value run = MoveAxis(
        n, n.Reshaped(sequence.Elements(first, last), Concatenate({last - first}, dims)), 0, axis);
    if (!stacks) dims[axis] = NumElements({dims[axis], last - first});
    runs.push_back(stacks ? run : n.Reshaped(run, dims));
  }
  return n(Concat{axis}, runs);
}

// Returns the lengths of the parts.
std::vector<int64_t> SplitLengths(ImportedNode& n, int64_t length) {
  if (n.has(1) && n.rank(1) > 0) return n.LongList(1);
  const int64_t part = n.has(1) ? n.Int(1) : 1;
  OARLOCK_ENFORCE(part > 0, "the length of a part must be positive");
  OARLOCK_ENFORCE(length / part <= kMaxSequenceLength, "it would give more than ",
                  kMaxSequenceLength, " tensors");
  std::vector<int64_t> lengths(length / part, part);
  if (length % part != 0) lengths.push_back(length % part);
  return lengths;
}

Value ConvertSplitToSequence(ImportedNode& n) {
  const int axis = n.Axis(0);
  const Dims dims = n.dims();
  const Dims before = dims.Slice(0, axis);
  const Dims after = dims.Slice(axis + 1, dims.size());
  const std::vector<int64_t> lengths = SplitLengths(n, dims[axis]);
  const bool keeps_axis = n.has(1) || n.Get("keepdims", true);
  std::vector<Dims> shapes;
  std::vector<Value> runs = {n.builder().Constant(Tensor::Empty(n.dtype(), {0}))};
  int64_t start = 0;
  for (size_t first = 0, last = 0; first < lengths.size(); first = last) {
    const int64_t part = lengths[first];
    while (last < lengths.size() && lengths[last] == part) ++last;
    const auto count = static_cast<int64_t>(last - first);
    OARLOCK_ENFORCE(part >= 0 && part <= (dims[axis] - start) / count, "the parts do not fit ",
                    dims[axis], " elements");
    const Value run = n.Reshaped(n.Sliced(n.in(0), axis, start, start + count * part),
                                 {NumElements(before), count, part * NumElements(after)});
    runs.push_back(Flattened(n, MoveAxis(n, run, 1, 0)));
    shapes.insert(shapes.end(), count,
                  Concatenate(keeps_axis ? Concatenate(before, {part}) : before, after));
    start += count * part;
  }
  OARLOCK_ENFORCE(start == dims[axis], "the parts have ", start, " elements, not ", dims[axis]);
  n.Set(1, TableValue(n, shapes));
  return n(Concat{0}, runs);
}

// The body is written out for each tensor of the sequence.
Value ConvertSequenceMap(ImportedNode& n) {
  const int64_t length = SequenceInput(n, 0).size();
  OARLOCK_ENFORCE(length <= kMaxUnrolled, "the sequence has more than ", kMaxUnrolled, " tensors");
  std::vector<std::vector<Value>> arguments(length);
  size_t input = 0;
  for (const int64_t is_sequence : n.Get<std::vector<int64_t>>(kSequenceInputs)) {
    std::optional<SequenceInput> sequence;
    if (is_sequence != 0) sequence.emplace(n, input);
    OARLOCK_ENFORCE(!sequence || sequence->size() == length, "the sequences differ in length");
    for (int64_t i = 0; i < length; ++i)
      arguments[i].push_back(sequence ? sequence->At(i) : n.in(input));
    input += sequence ? 2 : 1;
  }
  const GraphDef& body = *n.def().graphs.at("body");
  std::vector<std::vector<Value>> results(body.outputs.size());
  for (const std::vector<Value>& inputs : arguments) {
    const std::vector<Value> outputs = InlineSubgraph(n, "body", inputs);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].push_back(outputs[i]);
  }
  Value first;
  for (size_t i = 0; i < results.size(); ++i) {
    // Only its declaration tells the dtype of an empty result.
    const auto declared = std::ranges::find(body.declared, body.outputs[i], &InputSpec::name);
    const Value elements = SetSequence(
        n, 2 * i, results[i], declared != body.declared.end() ? declared->dtype : n.dtype());
    if (i == 0) first = elements;
  }
  return first;
}

Value ConvertIdentity(ImportedNode& n) {
  if (n.has(1)) n.Set(1, n.in(1));
  return n.in(0);
}

Value ConvertOptional(ImportedNode& n) {
  if (n.has(0)) return ConvertIdentity(n);
  OARLOCK_ENFORCE(n.HasAttribute(kHeldType), "it needs an input or a type");
  n.Set(1, TableValue(n, {}));
  return n.builder().Constant(NoValue(DTypeAttribute(n, kHeldType, DType::kF32)));
}

bool HasElement(const ImportedNode& n) { return n.has(0) && !IsNoValue(n.dims()); }

Value ConvertGetElement(ImportedNode& n) {
  OARLOCK_ENFORCE(HasElement(n), "the optional has no value");
  return ConvertIdentity(n);
}

}  // namespace

Converters SequenceConverters() {
  return {
      {"ConcatFromSequence", ConvertConcatFromSequence},
      {"Identity", ConvertIdentity},
      {"Optional", ConvertOptional},
      {"OptionalGetElement", ConvertGetElement},
      {"OptionalHasElement",
       [](ImportedNode& n) { return n.Scalar(DType::kBool, HasElement(n) ? 1 : 0); }},
      {"SequenceAt", ConvertSequenceAt},
      {"SequenceConstruct",
       [](ImportedNode& n) { return SetSequence(n, 0, n.given(), n.dtype()); }},
      {"SequenceEmpty",
       [](ImportedNode& n) {
         return SetSequence(n, 0, {}, DTypeAttribute(n, "dtype", DType::kF32));
       }},
      {"SequenceErase", ConvertSequenceErase},
      {"SequenceInsert", ConvertSequenceInsert},
      {"SequenceLength",
       [](ImportedNode& n) {
         return n.builder().Constant(Tensor::FromVector<int64_t>({}, {SequenceInput(n, 0).size()}));
       }},
      {"SequenceMap", ConvertSequenceMap},
      {"SplitToSequence", ConvertSplitToSequence},
  };
}

}  // namespace oarlock::internal
