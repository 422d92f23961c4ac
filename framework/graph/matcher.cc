// A backtracking matcher. Each method takes the rest of the match as a continuation, and undoes its
// own bindings if that fails.
#include "oarlock/framework/graph/matcher.h"

#include <algorithm>
#include <set>
#include <utility>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/graph/recorded_match.h"

namespace oarlock::internal {
namespace {

using Kind = TermData::Kind;
using Rest = FunctionRef<bool()>;
using RestFrom = FunctionRef<bool(Value)>;

// At most this many terms are tried from one node, so that overlapping alternatives cannot take
// exponential time.
constexpr int kBudget = 20000;

// Appends an item to a list, and tries the rest of the match. The item is removed again if that
// fails.
template <class T>
bool With(std::vector<T>& list, const T& item, Rest rest) {
  list.push_back(item);
  if (rest()) return true;
  list.pop_back();
  return false;
}

bool Names(const TermData& term, const Op& op) {
  return std::ranges::find(term.ops, op.name()) != term.ops.end();
}

bool MayStartAt(const TermData& term, const Op& op) {
  if (term.kind == Kind::kOp) return Names(term, op);
  if (term.kind == Kind::kThen) return MayStartAt(term.parts[0].data(), op);
  return std::ranges::any_of(term.parts,
                             [&](const Term& part) { return MayStartAt(part.data(), op); });
}

class Matcher {
 public:
  Matcher(GraphBuilder& builder, const Pattern& pattern, const Registry& registry,
          const Options& options)
      : builder_(builder),
        graph_(builder.graph()),
        pattern_(pattern),
        registry_(registry),
        match_(builder, options),
        uses_(graph_.CountUses()),
        reader_(graph_.num_values(), -1),
        taken_(graph_.num_values()),
        pinned_(graph_.num_values()) {
    for (const int id : graph_.order()) {
      for (const Value input : graph_.node(id).inputs) reader_[input.id] = id;
    }
  }

  // Tries to match the pattern from this node on, and records a match or a near match.
  void TryAt(int id, Matches& matches) {
    const Value start = graph_.node(id).outputs[0];
    // If the pattern's backend may not fuse the first op, a near match would only be noise in
    // `explain`.
    if (!WhyNotSwallowed(start).empty()) return;
    budget_ = kBudget;
    reason_.clear();
    const bool found =
        Start(pattern_.term.data(), start, [&](Value result) { return Accept(result); });
    if (!reason_.empty()) matches.near.emplace_back(id, reason_);
    if (!found) return;
    for (const int node : match_.swallowed) taken_[graph_.node(node).outputs[0].id] = true;
    for (const int node : match_.shared) {
      for (const Value input : graph_.node(node).inputs) pinned_[input.id] = true;
    }
    matches.found.push_back(std::exchange(match_, GraphMatch(builder_, match_.options())));
    edges_.clear();
  }

 private:
  // Fails with a reason. Only the first is kept, since it belongs to the longest candidate.
  template <class... Parts>
  bool Refuse(const Parts&... reason) {
    if (reason_.empty()) reason_ = StrCat(reason...);
    return false;
  }

  std::string NameOf(Value value) const { return Quoted(graph_[value].name); }

  bool RefuseToSwallow(Value value) {
    const bool output = std::ranges::count(graph_.outputs(), value) > 0;
    return Refuse(NameOf(value), output ? " is an output" : " has another reader");
  }

  std::string WhyNotSwallowed(Value value) const {
    if (pattern_.backend.empty()) return "";
    const GraphNode& node = *graph_.Producer(value);
    return WhyNotFusible(registry_, match_.options(), registry_.FindBackend(pattern_.backend),
                         node.op.name(),
                         graph_[node.inputs.empty() ? value : node.inputs[0]].type.dtype);
  }

  // Matches a term that starts at `value`, and passes its last value to `rest`.
  bool Start(const TermData& term, Value value, RestFrom rest) {
    if (term.kind == Kind::kEither) {
      return std::ranges::any_of(term.parts,
                                 [&](const Term& t) { return Start(t.data(), value, rest); });
    }
    if (term.kind != Kind::kThen) return Back(term, value, {}, {}, [&] { return rest(value); });
    return Start(term.parts[0].data(), value,
                 [&](Value last) { return Forward(term.parts[1].data(), last, rest); });
  }

  // Matches a term against the reader of `from`.
  bool Forward(const TermData& term, Value from, RestFrom rest) {
    if (--budget_ < 0) return Refuse("the pattern has too many ways to match");
    switch (term.kind) {
      case Kind::kEither:
        return std::ranges::any_of(term.parts,
                                   [&](const Term& t) { return Forward(t.data(), from, rest); });
      case Kind::kThen:
        return Forward(term.parts[0].data(), from,
                       [&](Value last) { return Forward(term.parts[1].data(), last, rest); });
      case Kind::kRepeat:
        return Repeat(term, 0, from, rest);
      default:
        if (reader_[from.id] < 0) return false;
        const GraphNode& reader = graph_.node(reader_[from.id]);
        if (!Names(term, reader.op)) return false;
        if (uses_[from.id] > 1) return RefuseToSwallow(from);
        const Value next = reader.outputs[0];
        const Edge edge{from.id, reader_[from.id],
                        std::ranges::find(reader.inputs, from) - reader.inputs.begin()};
        return With(edges_, edge,
                    [&] { return Back(term, next, from, {}, [&] { return rest(next); }); });
    }
  }

  bool Repeat(const TermData& term, int count, Value from, RestFrom rest) {
    const auto again = [&](Value last) { return Repeat(term, count + 1, last, rest); };
    return (count < term.most && Forward(term.parts[0].data(), from, again)) ||
           (count >= term.least && rest(from));
  }

  // An edge is a value, the node that reads it, and which of that node's inputs it is.
  using Edge = std::array<int64_t, 3>;

  // Matches a term against the producer of `value`. `previous` is what Term::Previous stands for,
  // and `edge` is how the match came to this value.
  bool Back(const TermData& term, Value value, Value previous, const std::optional<Edge>& edge,
            Rest rest) {
    if (--budget_ < 0) return Refuse("the pattern has too many ways to match");
    if (term.kind == Kind::kPrevious) return value == previous && rest();
    if (term.kind == Kind::kEither) {
      return std::ranges::any_of(
          term.parts, [&](const Term& t) { return Back(t.data(), value, previous, edge, rest); });
    }
    if (term.kind == Kind::kAny) {
      const std::vector<Value> bound = match_.All(term.label);
      return (bound.empty() || bound[0] == value) && Bind(term, value, rest);
    }

    const GraphNode* node = graph_.Producer(value);
    if (node == nullptr || !Names(term, node->op) || node->outputs.size() != 1 ||
        node->inputs.size() < term.parts.size() || taken_[value.id]) {
      return false;
    }
    const auto bind = [&] {
      const std::string reason = term.shared ? "" : WhyNotSwallowed(value);
      return reason.empty() ? Bind(term, value, rest)
                            : Refuse(node->op.name(), " ", NameOf(value), ": ", reason);
    };
    const auto operands = [&] {
      return Operands(term, value, previous, 0, false, bind) ||
             (term.any_order && Operands(term, value, previous, 0, true, bind));
    };
    const int id = graph_[value].producer;
    if (term.shared) return With(match_.shared, id, operands);
    const auto swallow = [&] { return With(match_.swallowed, id, operands); };
    return edge ? With(edges_, *edge, swallow) : swallow();
  }

  // Matches the term's operands from number `i` on.
  bool Operands(const TermData& term, Value value, Value previous, size_t i, bool swapped,
                Rest rest) {
    if (i == term.parts.size()) return rest();
    const auto slot = static_cast<int64_t>(swapped ? 1 - i : i);
    const Value operand = graph_.Producer(value)->inputs[slot];
    // A shared op still reads its operands afterwards, so its edges are not within the match.
    const auto edge =
        term.shared ? std::nullopt : std::optional(Edge{operand.id, graph_[value].producer, slot});
    return Back(term.parts[i].data(), operand, previous, edge,
                [&] { return Operands(term, value, previous, i + 1, swapped, rest); });
  }

  // Tests the term's predicates, and gives the value its label.
  bool Bind(const TermData& term, Value value, Rest rest) {
    for (const auto& [predicate, reason] : term.predicates) {
      if (!TestPredicate(builder_, pattern_, predicate, match_, value))
        return !reason.empty() && Refuse(NameOf(value), ": ", reason);
    }
    return term.label.empty()
               ? rest()
               : With(match_.labels, {term.label, value, term.kind == Kind::kAny}, rest);
  }

  // Checks a whole match: nothing outside it may read what it swallows, and the pattern must not
  // refuse it.
  bool Accept(Value result) {
    const std::set<Edge> edges(edges_.begin(), edges_.end());
    for (const int id : match_.swallowed) {
      const Value value = graph_.node(id).outputs[0];
      const auto inside =
          std::distance(edges.lower_bound({value.id}), edges.lower_bound({value.id + 1}));
      if (value != result && (inside != uses_[value.id] || pinned_[value.id]))
        return RefuseToSwallow(value);
    }
    match_.result = result;
    const std::string reason = AskRefusal(builder_, pattern_, match_);
    return reason.empty() || Refuse(reason);
  }

  GraphBuilder& builder_;
  const Graph& graph_;
  const Pattern& pattern_;
  const Registry& registry_;
  GraphMatch match_;
  std::vector<Edge> edges_;
  int budget_ = 0;
  std::string reason_;

  // These four have an entry for each value.
  std::vector<int> uses_;
  std::vector<int> reader_;   // The last node that reads it.
  std::vector<bool> taken_;   // An earlier match has swallowed it.
  std::vector<bool> pinned_;  // An earlier match reads it through a shared op.
};

}  // namespace

std::vector<Value> GraphMatch::All(std::string_view label) const {
  std::vector<Value> values;
  for (const auto& [name, value, outside] : labels) {
    if (name == label) values.push_back(outside ? graph_->Current(value) : value);
  }
  return values;
}

const GraphNode& GraphMatch::NodeOf(Value value) const {
  const GraphNode* node = graph_->Producer(value);
  OARLOCK_ENFORCE(node != nullptr, "no op writes ", Quoted((*graph_)[value].name));
  return *node;
}

Matches FindMatches(GraphBuilder& builder, const Pattern& pattern, const Registry& registry,
                    const Options& options) {
  const Graph& graph = builder.graph();
  Matches matches;
  std::optional<Matcher> matcher;
  for (const int id : graph.order()) {
    if (!MayStartAt(pattern.term.data(), graph.node(id).op)) continue;
    // Each op on bf16 rounds its result, which the built-in patterns would not.
    if (pattern.is_built_in && graph[graph.node(id).outputs[0]].type.dtype == DType::kBF16)
      continue;
    if (!matcher) matcher.emplace(builder, pattern, registry, options);
    matcher->TryAt(id, matches);
  }
  return matches;
}

}  // namespace oarlock::internal
