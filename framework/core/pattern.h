// Patterns are data: a small graph of terms, and what a match becomes. docs/fusion.md is the guide.
#ifndef OARLOCK_FRAMEWORK_CORE_PATTERN_H_
#define OARLOCK_FRAMEWORK_CORE_PATTERN_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/platform/options.h"

namespace oarlock {

// Shows a pattern's predicates and its rewrite what has matched so far. Ops are in their canonical
// form: NCHW, with operands of one rank.
class Match {
 public:
  // Returns the values with this label, in the order in which they matched.
  virtual std::vector<Value> All(std::string_view label) const = 0;
  // Returns the first value with this label, and throws if there is none.
  Value operator[](std::string_view label) const;

  virtual const TensorType& type(Value value) const = 0;
  // Returns null unless the value is constant.
  virtual const Tensor* constant(Value value) const = 0;
  // These return the op and the inputs of the node that writes a value. An op term must have
  // matched that value.
  virtual const Op& op(Value value) const = 0;
  virtual const std::vector<Value>& inputs(Value value) const = 0;
  virtual const Options& options() const = 0;

  // For the framework. It says whether a later op would notice this convolution or matmul being
  // rounded.
  virtual bool needs_exact(Value value) const = 0;
  // For the framework. It says whether the program declares dims that vary. A pattern should then
  // not decide by a size, since each decision that turns out otherwise costs a compilation.
  virtual bool dims_vary() const = 0;

 protected:
  ~Match() = default;
};

// Lets a rewrite add the ops that replace a match. An op on constants is folded, once for all
// shapes.
class Rewriter {
 public:
  virtual Value Add(const Op& op, std::vector<Value> inputs) = 0;

 protected:
  ~Rewriter() = default;
};

namespace internal {
struct TermData;
}

// A part of a pattern. Predicates, refusals and rewrites are called again when the shapes change,
// so they must depend on nothing but their arguments. An op term looks back at its operands, and
// Then looks forward to a reader.
class Term {
 public:
  using Predicate = std::function<bool(const Match&, Value)>;

  // Matches any value. All terms with the same label must match the same value.
  static Term Any(std::string label = "");
  // Matches the output of one of these ops. Operands that are not listed may be anything.
  static Term Of(std::vector<std::string> ops, std::vector<Term> operands = {});
  template <class... Ops>
  static Term Of(std::vector<Term> operands = {}) {
    return Of({std::string(Ops::kName)...}, std::move(operands));
  }
  // Takes the first alternative with which the whole pattern matches.
  static Term Either(std::vector<Term> alternatives);

  // Matches this term, and then `next` as the only reader of its value. Previous, Repeat and
  // Optional are for use within `next`.
  Term Then(const Term& next) const;
  // Stands, as an operand, for the value whose reader is being matched.
  static Term Previous();
  // Matches `step` as many times as possible, within these bounds.
  static Term Repeat(const Term& step, int least, int most);
  static Term Optional(const Term& step) { return Repeat(step, 0, 1); }

  // Labels an op term's value.
  Term As(std::string label) const;
  // Adds a test of the value that an op term or Any matches. If the test has a reason, `explain`
  // shows it when the test fails.
  Term Where(Predicate predicate, std::string reason = "") const;
  // An op term's two operands may come in either order.
  Term AnyOrder() const;
  // Lets the match read through this op without replacing it, so the op stays if it has other
  // readers.
  Term Shared() const;

  // For the framework.
  const internal::TermData& data() const { return *data_; }

 private:
  explicit Term(internal::TermData data);

  std::shared_ptr<const internal::TermData> data_;
};

struct Pattern {
  std::string name;
  // Only the kernels of this backend, or of a higher priority, are asked to run the result. If it
  // is empty, any kernel may.
  std::string backend;
  // Patterns with a higher priority go over the graph first.
  int priority = 0;
  Term term = Term::Any();
  // Says why a match will not do, or gives "" to accept it. After a refusal a shorter match is
  // tried. It may be left unset.
  std::function<std::string(const Match&)> refusal;
  // Returns the value that replaces the last value of the match.
  std::function<Value(const Match&, Rewriter&)> rewrite;
  // For the framework. The pattern sees transposes where the model has them, before they are moved.
  bool before_views_move = false;
  bool is_built_in = false;  // For the framework. See Registry::MarkPatternsBuiltIn.
};

namespace internal {

// One node in the tree of a pattern. `parts` are its operands, its alternatives or its steps, as
// `kind` says.
struct TermData {
  enum class Kind : uint8_t { kAny, kPrevious, kOp, kEither, kThen, kRepeat };
  Kind kind = Kind::kAny;
  std::vector<Term> parts;
  std::vector<std::string> ops;
  std::string label;
  std::vector<std::pair<Term::Predicate, std::string>> predicates;
  bool any_order = false;
  bool shared = false;
  int least = 0;
  int most = 0;
};

// Throws if a term stands where it has no meaning, or names an op that is not known.
void CheckPattern(const Pattern& pattern, FunctionRef<bool(std::string_view op)> known);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_PATTERN_H_
