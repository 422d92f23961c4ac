// Converts Einsum to matrix products, by contracting two operands at a time from left to right.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <string>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// A value with a one-character label for each axis. The axes of an ellipsis get the character codes
// 1, 2 and so on, counted from its last axis, so that they align as in broadcasting.
struct Labelled {
  Value value;
  std::string labels;
};

// Returns a term's labels, with any "..." replaced by the labels of `ellipsis` axes.
std::string ExpandEllipsis(std::string term, int ellipsis) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  OARLOCK_ENFORCE(std::ranges::all_of(term, absl::ascii_isalpha), "the equation has the term ",
                  Quoted(term));
  for (int code = 1; dots != std::string::npos && code <= ellipsis; ++code)
    term.insert(dots, 1, static_cast<char>(code));
  return term;
}

class Einsum {
 public:
  explicit Einsum(ImportedNode& n) : n_(n) {}

  Value Convert() {
    auto equation = n_.Get<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    std::vector<Labelled> operands;
    int ellipsis = 0;
    const std::vector<std::string> terms = absl::StrSplit(equation.substr(0, arrow), ',');
    for (const std::string& term : terms) {
      const size_t i = operands.size();
      const auto ellipsis_rank = static_cast<int>(n_.rank(i) - std::ssize(ExpandEllipsis(term, 0)));
      operands.push_back({n_.in(i), ExpandEllipsis(term, ellipsis_rank)});
      OARLOCK_ENFORCE(std::ssize(operands[i].labels) == n_.rank(i), Quoted(term),
                      " does not fit input ", i);
      ellipsis = std::max(ellipsis, ellipsis_rank);
      RecordLabels(operands[i]);
    }
    OARLOCK_ENFORCE(operands.size() == n_.num_inputs(), "the equation has too few terms");

    // Without "->", the result has the ellipsis and then the letters that occur once, in ASCII
    // order.
    std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    for (const auto& [label, count] : uses_left_) {
      if (arrow == std::string::npos && count == 1 && label >= 'A') result += label;
    }
    result = ExpandEllipsis(result, ellipsis);
    for (const char label : result) {
      OARLOCK_ENFORCE(uses_left_[label]++ > 0, "no input has an axis of the result");
    }
    Labelled total = ConsumeOperand(operands[0]);
    for (size_t i = 1; i < operands.size(); ++i) total = Contract(total, operands[i]);
    return ArrangeAs(total, result);
  }

 private:
  // Records the size of each label of an operand, and counts its use. A dim of 1 broadcasts.
  void RecordLabels(const Labelled& x) {
    for (size_t axis = 0; axis < x.labels.size(); ++axis) {
      const int64_t dim = n_.type(x.value).dims[static_cast<int64_t>(axis)];
      int64_t& size = sizes_.try_emplace(x.labels[axis], 1).first->second;
      OARLOCK_ENFORCE(dim == 1 || size == 1 || dim == size, "one label has the sizes ", size,
                      " and ", dim);
      if (dim != 1) size = dim;
      ++uses_left_[x.labels[axis]];
    }
  }

  Dims DimsOf(std::string_view labels) const {
    Dims dims;
    for (const char label : labels) dims.push_back(sizes_.at(label));
    return dims;
  }

  // Transposes x into the order of `labels`, and sums over its other labels.
  Value ArrangeAs(const Labelled& x, std::string labels) {
    const auto kept = static_cast<int>(labels.size());
    for (const char label : x.labels) {
      if (!absl::StrContains(labels, label)) labels += label;
    }
    Dims perm;
    for (const char label : labels) perm.push_back(static_cast<int64_t>(x.labels.find(label)));
    const Value transposed = n_(Transpose{perm}, x.value);
    return kept == perm.size()
               ? transposed
               : n_(ReduceSum{Dims::Iota(perm.size()).Slice(kept, perm.size())}, transposed);
  }

  // Prepares an operand for its product: broadcasts it to the full size of each label, and takes
  // the diagonal wherever a label is repeated. Its labels then no longer count in `uses_left_`.
  Labelled ConsumeOperand(Labelled x) {
    for (const char label : x.labels) --uses_left_[label];
    x.value = n_(Expand{DimsOf(x.labels)}, x.value);
    for (int64_t second = 0; second < std::ssize(x.labels); ++second) {
      const char label = x.labels[second];
      const auto first = static_cast<int64_t>(x.labels.find(label));
      if (first == second) continue;
      std::string rest = x.labels;
      rest.erase(second, 1).erase(first, 1);
      Dims perm;
      for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
        if (axis != first && axis != second) perm.push_back(axis);
      }
      perm = Concatenate(perm, {first, second});
      // In a flattened square matrix, the diagonal is every (size + 1)th element.
      const int64_t size = sizes_.at(label);
      const Value flat =
          n_.Reshaped(n_(Transpose{perm}, x.value), Concatenate(DimsOf(rest), {size * size}));
      x = {n_(Slice{{0}, {size * size}, {-1}, {size + 1}}, flat), rest + label};
      second = 0;
    }
    return x;
  }

  // Multiplies the result so far by the next operand, as [batch, rows, depth] times [batch, depth,
  // columns]. A shared label is a batch label if it is needed later, and otherwise part of the
  // depth. An unshared label that is not needed later is summed over first.
  Labelled Contract(const Labelled& a, const Labelled& next) {
    const Labelled b = ConsumeOperand(next);
    std::string batch;
    std::string rows;
    std::string depth;
    std::string columns;
    for (const char label : a.labels) {
      const bool shared = absl::StrContains(b.labels, label);
      if (shared || uses_left_[label] > 0)
        (!shared ? rows : uses_left_[label] > 0 ? batch : depth) += label;
    }
    for (const char label : b.labels) {
      if (!absl::StrContains(a.labels, label) && uses_left_[label] > 0) columns += label;
    }
    const auto matrices = [&](const Labelled& x, const std::string& down,
                              const std::string& across) {
      return n_.Reshaped(
          ArrangeAs(x, batch + down + across),
          Concatenate(DimsOf(batch), {NumElements(DimsOf(down)), NumElements(DimsOf(across))}));
    };
    const std::string labels = batch + rows + columns;
    return {n_.Reshaped(n_(Matmul{}, matrices(a, rows, depth), matrices(b, depth, columns)),
                        DimsOf(labels)),
            labels};
  }

  ImportedNode& n_;
  std::map<char, int64_t> sizes_;
  // Counts each label's occurrences in the result and in the operands not yet consumed.
  std::map<char, int> uses_left_;
};

}  // namespace

Value ConvertEinsum(ImportedNode& n) { return Einsum(n).Convert(); }

}  // namespace oarlock::internal
