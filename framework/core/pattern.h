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

// What has matched so far. Ops are in their canonical form: NCHW, with operands of one rank.
class Match {
 public:
  // The values with this label, in the order in which they matched.
  virtual std::vector<Value> All(std::string_view label) const = 0;
  // The first of them. Throws if there is none.
  Value operator[](std::string_view label) const;

  virtual const TensorType& type(Value value) const = 0;
  // Null unless the value is constant.
  virtual const Tensor* constant(Value value) const = 0;
  // Of the node that writes a value that an op term matched.
  virtual const Op& op(Value value) const = 0;
  virtual const std::vector<Value>& inputs(Value value) const = 0;
  virtual const Options& options() const = 0;

  // For the framework: whether a later op would tell this product from a rounded one.
  virtual bool needs_exact(Value value) const = 0;

 protected:
  ~Match() = default;
};

// Adds what replaces a match. An op on constants is folded, once for all shapes.
class Rewriter {
 public:
  virtual Value Add(const Op& op, std::vector<Value> inputs) = 0;

 protected:
  ~Rewriter() = default;
};

namespace internal {
struct TermData;
}

// A part of a pattern. An op term looks back at its operands, and Then looks forward to a reader.
class Term {
 public:
  using Predicate = std::function<bool(const Match&, Value)>;

  // Any value. Wherever one label stands, it is the same value.
  static Term Any(std::string label = "");
  // The output of one of these ops. Operands that are not listed may be anything.
  static Term Of(std::vector<std::string> ops, std::vector<Term> operands = {});
  template <class... Ops>
  static Term Of(std::vector<Term> operands = {}) {
    return Of({std::string(Ops::kName)...}, std::move(operands));
  }
  // The first alternative with which the whole pattern matches.
  static Term Either(std::vector<Term> alternatives);

  // This term, and then `next` as the only reader of its value. The three below belong in `next`.
  Term Then(const Term& next) const;
  // As an operand: the value that is being followed.
  static Term Previous();
  // As many times as possible.
  static Term Repeat(const Term& step, int least, int most);
  static Term Optional(const Term& step) { return Repeat(step, 0, 1); }

  // Labels an op term's value.
  Term As(std::string label) const;
  // A test of the value of an op term or of Any. With a reason, a failure is a near match.
  Term Where(Predicate predicate, std::string reason = "") const;
  // An op term's two operands may come in either order.
  Term AnyOrder() const;
  // The op is looked through, not swallowed: it stays if it has other readers.
  Term Shared() const;

  // For the framework.
  const internal::TermData& data() const { return *data_; }

 private:
  explicit Term(internal::TermData data);

  std::shared_ptr<const internal::TermData> data_;
};

struct Pattern {
  std::string name;
  // Only kernels of this backend, or of a higher priority, get the result. "" is for any backend.
  std::string backend;
  // Higher ones go over the graph first.
  int priority = 0;
  Term term = Term::Any();
  // Why a match will not do, or "". A shorter match is tried next. May be left unset.
  std::function<std::string(const Match&)> refusal;
  // Returns the value that replaces the match's last.
  std::function<Value(const Match&, Rewriter&)> rewrite;
};

namespace internal {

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
