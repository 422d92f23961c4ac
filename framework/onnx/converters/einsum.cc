// Einsum, as matrix products of two operands at a time, from the left.
#include <algorithm>
#include <locale>
#include <map>
#include <string>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// A value with a letter for each axis. The axes of an ellipsis have the codes from 1 on, counted
// from its end.
struct Labelled {
  Value value;
  std::string labels;
};

bool Holds(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string Expanded(std::string term, int ellipsis) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  const auto is_letter = [](char c) { return std::isalpha(c, std::locale::classic()); };
  OARLOCK_ENFORCE(std::ranges::all_of(term, is_letter), "the equation has the term ", Quoted(term));
  for (int code = 1; dots != std::string::npos && code <= ellipsis; ++code)
    term.insert(dots, 1, static_cast<char>(code));
  return term;
}

class Einsum {
 public:
  explicit Einsum(OnnxNode& n) : n_(n) {}

  Value Convert() {
    auto equation = n_.Get<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    std::vector<Labelled> operands;
    int ellipsis = 0;
    for (size_t start = 0; start <= std::min(arrow, equation.size());) {
      const size_t end = std::min({equation.find(',', start), arrow, equation.size()});
      const std::string term = equation.substr(start, end - start);
      const size_t i = operands.size();
      const auto dotted = static_cast<int>(n_.rank(i) - std::ssize(Expanded(term, 0)));
      operands.push_back({n_.in(i), Expanded(term, dotted)});
      OARLOCK_ENFORCE(std::ssize(operands[i].labels) == n_.rank(i), Quoted(term),
                      " does not fit input ", i);
      ellipsis = std::max(ellipsis, dotted);
      Measure(operands[i]);
      start = end + 1;
    }
    OARLOCK_ENFORCE(operands.size() == n_.num_inputs(), "the equation has too few terms");

    std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    for (const auto& [label, count] : readers_) {
      if (arrow == std::string::npos && count == 1 && label >= 'A') result += label;
    }
    result = Expanded(result, ellipsis);
    for (const char label : result) {
      OARLOCK_ENFORCE(readers_[label]++ > 0, "no input has an axis of the result");
    }
    Labelled total = Taken(operands[0]);
    for (size_t i = 1; i < operands.size(); ++i) total = Product(total, operands[i]);
    return Ordered(total, result);
  }

 private:
  void Measure(const Labelled& x) {
    for (size_t axis = 0; axis < x.labels.size(); ++axis) {
      const int64_t dim = n_.type(x.value).dims[static_cast<int64_t>(axis)];
      int64_t& size = sizes_.try_emplace(x.labels[axis], 1).first->second;
      OARLOCK_ENFORCE(dim == 1 || size == 1 || dim == size, "one label has the sizes ", size,
                      " and ", dim);
      if (dim != 1) size = dim;
      ++readers_[x.labels[axis]];
    }
  }

  Dims DimsOf(std::string_view labels) const {
    Dims dims;
    for (const char label : labels) dims.push_back(sizes_.at(label));
    return dims;
  }

  // Sums over the labels that `labels` lacks.
  Value Ordered(const Labelled& x, std::string labels) {
    const auto kept = static_cast<int>(labels.size());
    for (const char label : x.labels) labels += Holds(labels, label) ? "" : std::string(1, label);
    Dims perm;
    for (const char label : labels) perm.push_back(static_cast<int64_t>(x.labels.find(label)));
    const Value turned = n_(Transpose{perm}, x.value);
    return kept == perm.size()
               ? turned
               : n_(ReduceSum{Dims::Iota(perm.size()).Slice(kept, perm.size())}, turned);
  }

  // An operand at its full size, with the diagonal of each label that comes twice.
  Labelled Taken(Labelled x) {
    for (const char label : x.labels) --readers_[label];
    x.value = n_(Expand{DimsOf(x.labels)}, x.value);
    for (size_t second = 0; second < x.labels.size(); ++second) {
      const char label = x.labels[second];
      if (x.labels.find(label) == second) continue;
      std::string rest = x.labels;
      rest.erase(second, 1).erase(rest.find(label), 1);
      Dims perm;
      for (size_t axis = 0; axis < x.labels.size(); ++axis) {
        if (axis != second && axis != x.labels.find(label))
          perm.push_back(static_cast<int64_t>(axis));
      }
      perm = Concatenate(
          perm, {static_cast<int64_t>(x.labels.find(label)), static_cast<int64_t>(second)});
      const int64_t size = sizes_.at(label);
      const Value flat =
          n_.Shaped(n_(Transpose{perm}, x.value), Concatenate(DimsOf(rest), {size * size}));
      x = {n_(Slice{{0}, {size * size}, {-1}, {size + 1}}, flat), rest + label};
      second = 0;
    }
    return x;
  }

  Labelled Product(const Labelled& a, const Labelled& next) {
    const Labelled b = Taken(next);
    std::string batch;
    std::string rows;
    std::string depth;
    std::string columns;
    for (const char label : a.labels) {
      const bool shared = Holds(b.labels, label);
      if (shared || readers_[label] > 0)
        (!shared ? rows : readers_[label] > 0 ? batch : depth) += label;
    }
    for (const char label : b.labels) {
      if (!Holds(a.labels, label) && readers_[label] > 0) columns += label;
    }
    const auto matrices = [&](const Labelled& x, const std::string& down,
                              const std::string& across) {
      return n_.Shaped(
          Ordered(x, batch + down + across),
          Concatenate(DimsOf(batch), {NumElements(DimsOf(down)), NumElements(DimsOf(across))}));
    };
    const std::string labels = batch + rows + columns;
    return {n_.Shaped(n_(Matmul{}, matrices(a, rows, depth), matrices(b, depth, columns)),
                      DimsOf(labels)),
            labels};
  }

  OnnxNode& n_;
  std::map<char, int64_t> sizes_;
  std::map<char, int> readers_;  // The operands still to come that have the label, and the result.
};

}  // namespace

Value ConvertEinsum(OnnxNode& n) { return Einsum(n).Convert(); }

}  // namespace oarlock::internal
