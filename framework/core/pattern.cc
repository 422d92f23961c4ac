// Builds the terms of patterns, and checks that a pattern is well formed. graph/matcher.cc matches
// them.

#include "oarlock/framework/core/pattern.h"

#include <algorithm>
#include <utility>

namespace oarlock {
namespace {

using internal::TermData;
using Kind = TermData::Kind;

// The matcher recurses once for each repetition, so this bounds its use of the stack.
constexpr int kMostRepetitions = 256;

// Where a term stands within a pattern, which decides the kinds that it may have.
enum class Place : uint8_t { kStart, kOperand, kStep, kOperandOfStep };

bool Fits(const Term& term, Place place, FunctionRef<bool(std::string_view)> known) {
  const TermData& t = term.data();
  const auto all_fit = [&](Place inner) {
    return std::ranges::all_of(t.parts, [&](const Term& part) { return Fits(part, inner, known); });
  };
  const bool forward = place == Place::kStep || place == Place::kOperandOfStep;
  switch (t.kind) {
    case Kind::kAny:
      return place == Place::kOperand || place == Place::kOperandOfStep;
    case Kind::kPrevious:
      return place == Place::kOperandOfStep;
    case Kind::kOp:
      for (const std::string& op : t.ops)
        OARLOCK_ENFORCE(known(op), "no op ", internal::Quoted(op), " is registered");
      return !(t.shared && (place == Place::kStart || place == Place::kStep)) &&
             all_fit(forward ? Place::kOperandOfStep : Place::kOperand);
    case Kind::kEither:
      return all_fit(place);
    case Kind::kThen:
      return (place == Place::kStart || place == Place::kStep) && Fits(t.parts[0], place, known) &&
             Fits(t.parts[1], Place::kStep, known);
    default:
      return place == Place::kStep && all_fit(place);
  }
}

TermData OpTerm(const Term& term, std::string_view method) {
  OARLOCK_ENFORCE(term.data().kind == Kind::kOp, method, " needs an op term");
  return term.data();
}

}  // namespace

Value Match::operator[](std::string_view label) const {
  const std::vector<Value> values = All(label);
  OARLOCK_ENFORCE(!values.empty(), "nothing matched the label ", internal::Quoted(label));
  return values[0];
}

Term::Term(TermData data) : data_(std::make_shared<TermData>(std::move(data))) {}

Term Term::Any(std::string label) { return Term({.label = std::move(label)}); }

Term Term::Of(std::vector<std::string> ops, std::vector<Term> operands) {
  return Term({.kind = Kind::kOp, .parts = std::move(operands), .ops = std::move(ops)});
}

Term Term::Either(std::vector<Term> alternatives) {
  return Term({.kind = Kind::kEither, .parts = std::move(alternatives)});
}

Term Term::Then(const Term& next) const {
  return Term({.kind = Kind::kThen, .parts = {*this, next}});
}

Term Term::Previous() { return Term({.kind = Kind::kPrevious}); }

Term Term::Repeat(const Term& step, int least, int most) {
  OARLOCK_ENFORCE(0 <= least && least <= most && most <= kMostRepetitions,
                  "a repetition's bounds must be in order, from 0 to ", kMostRepetitions);
  return Term({.kind = Kind::kRepeat, .parts = {step}, .least = least, .most = most});
}

Term Term::As(std::string label) const {
  TermData data = OpTerm(*this, "As");
  data.label = std::move(label);
  return Term(std::move(data));
}

Term Term::Where(Predicate predicate, std::string reason) const {
  TermData data = data_->kind == Kind::kAny ? *data_ : OpTerm(*this, "Where");
  data.predicates.emplace_back(std::move(predicate), std::move(reason));
  return Term(std::move(data));
}

Term Term::AnyOrder() const {
  TermData data = OpTerm(*this, "AnyOrder");
  OARLOCK_ENFORCE(data.parts.size() == 2, "AnyOrder needs two operands");
  data.any_order = true;
  return Term(std::move(data));
}

Term Term::Shared() const {
  TermData data = OpTerm(*this, "Shared");
  data.shared = true;
  return Term(std::move(data));
}

void internal::CheckPattern(const Pattern& pattern, FunctionRef<bool(std::string_view op)> known) {
  OARLOCK_ENFORCE(Fits(pattern.term, Place::kStart, known), "pattern ", Quoted(pattern.name),
                  " must start with an op, with Previous and Repeat only after Then, and with Any "
                  "and Shared only as operands");
}

}  // namespace oarlock
