// A shape program lets one compilation serve many shapes. While a graph is compiled, everything
// that may change with the input shapes becomes a variable: a type, a layout, a size that was
// folded, an op's attributes or a prepared kernel. Every piece of work that looks at such a
// variable becomes a rule. For new shapes, only the rules that touch a changed variable run again.
// A rule either sets new values, or finds that the compiler would now decide otherwise, and then
// the compilation does not fit those shapes.
//
// Things that are equal during the compilation share one variable, and equal rules are kept once.
// So the rules of a network's many identical layers run once for all of them. Each rule that sets a
// shared variable must give it the same value, which catches sizes that were equal only by chance.

#ifndef OARLOCK_FRAMEWORK_GRAPH_SHAPE_PROGRAM_H_
#define OARLOCK_FRAMEWORK_GRAPH_SHAPE_PROGRAM_H_

#include <functional>
#include <memory>
#include <span>
#include <typeinfo>
#include <unordered_map>
#include <utility>
#include <vector>

#include "oarlock/framework/core/registry.h"

namespace oarlock::internal {

struct AnyVariable {
  int id = -1;
  bool varies = false;  // If it is not set, the variable has one value for all shapes.

  explicit operator bool() const { return id >= 0; }
  bool operator==(const AnyVariable&) const = default;
  // Returns a number that no other variable has, for use in a key.
  int code() const { return 2 * id + (varies ? 1 : 0); }
};

template <class T>
struct Variable : AnyVariable {};

// An op together with the key by which it is compared.
struct KeyedOp {
  explicit KeyedOp(Op given) : op(std::move(given)), key(KeyOf(op)) {}
  Op op;
  OpKey key;
};

// These say whether two values of a variable are interchangeable.
inline bool Same(int64_t a, int64_t b) { return a == b; }
inline bool Same(const TensorType& a, const TensorType& b) { return a == b; }
inline bool Same(const TensorDesc& a, const TensorDesc& b) {
  return a.dtype == b.dtype && a.dims == b.dims && a.layout == b.layout;
}
inline bool Same(const KeyedOp& a, const KeyedOp& b) { return a.key == b.key; }
bool Same(const Tensor& a, const Tensor& b);

// The values of all variables for one set of shapes.
class Binding {
 public:
  template <class T>
  const T& operator[](Variable<T> variable) const {
    return *static_cast<const T*>(Holder(variable).get());
  }
  // Two bindings give the same pointer if the variable did not change between them.
  const std::shared_ptr<const void>& Holder(AnyVariable variable) const {
    return (variable.varies ? varying_ : *fixed_)[variable.id];
  }

 private:
  friend class Rebinder;
  friend class ShapeRecorder;
  using Values = std::vector<std::shared_ptr<const void>>;

  std::shared_ptr<Values> fixed_ = std::make_shared<Values>();
  Values varying_;
};

// Computes all the outputs of an op on constants, or returns none to leave the op as it is.
using FoldFunction = std::function<std::vector<Tensor>(const Op&, const std::vector<Tensor>& inputs,
                                                       const std::vector<TensorType>& outputs)>;

// A folded constant may have more elements than its inputs only up to this many. Otherwise every
// plan would hold a mask or a broadcast of its own.
inline constexpr int64_t kMostFoldedGrowth = 1 << 14;

// What it takes to lower an op, apart from its inputs.
struct LoweringContext {
  const Registry& registry;
  const Options& options;
  FoldFunction fold;  // If it is not set, nothing is folded.
};

class Rebinder;
using Rule = std::function<void(Rebinder&)>;

struct ShapeProgram {
  // They are in the order in which their work began. A rule may be empty.
  std::vector<Rule> rules;
  // For each variable that varies, these are the rules that read or set it.
  std::vector<std::vector<int>> dependents;
  // It is false if some work could not be recorded, so that no other shape fits.
  bool complete = true;
};

// A rule throws this if the compilation does not fit the new shapes.
struct DoesNotFit {};

// Derives the binding for new shapes from that for others. Set the inputs, and then call Finish.
class Rebinder {
 public:
  Rebinder(const ShapeProgram& program, Binding from, const LoweringContext& context);

  template <class T>
  const T& operator[](Variable<T> variable) const {
    return binding_[variable];
  }
  const Binding& binding() const { return binding_; }
  const LoweringContext& context() const { return context_; }

  static void Require(bool holds) {
    if (!holds) throw DoesNotFit();
  }

  // The first rule to set a variable gives it its value, and the others must agree.
  template <class T>
  void Set(Variable<T> variable, T value) {
    const T& old = binding_[variable];
    if (!variable.varies || settled_[variable.id]) return Require(Same(old, value));
    settled_[variable.id] = true;
    if (Same(old, value)) return;
    // Every rule may rely on dtypes and ranks.
    if constexpr (std::is_same_v<T, TensorType> || std::is_same_v<T, TensorDesc>)
      Require(old.dtype == value.dtype && old.rank() == value.rank());
    Change(variable, std::make_shared<const T>(std::move(value)));
  }

  // Runs the rules before `end` that a change has made due. A rule calls this to run those that
  // were recorded within it.
  void RunUpTo(int end);
  Binding Finish() &&;

 private:
  enum class State : uint8_t { kIdle, kDue, kRunning };

  void Change(AnyVariable variable, std::shared_ptr<const void> value);

  const ShapeProgram& program_;
  const LoweringContext& context_;
  Binding binding_;
  // A running rule may still refer to a value that has been replaced.
  std::vector<std::shared_ptr<const void>> replaced_;
  std::vector<bool> settled_;
  std::vector<State> states_;
  int next_ = 0;
};

// Builds a shape program, and its binding for the shapes that are being compiled.
class ShapeRecorder {
 public:
  template <class T>
  const T& operator[](Variable<T> variable) const {
    return binding_[variable];
  }
  const Binding& binding() const { return binding_; }
  bool has_varying() const { return !program_.dependents.empty(); }

  // Returns the variable that has this value. It is new unless an equal one exists.
  template <class T>
  Variable<T> Intern(const T& value, bool varies) {
    OpKey key = KeyFor(value, varies);
    key.Add(varies);
    AnyVariable& variable = interned_[std::move(key)];
    if (!variable) variable = New(value, varies);
    return {variable};
  }
  // Returns a variable that nothing else shares.
  template <class T>
  Variable<T> New(T value, bool varies) {
    Binding::Values& values = varies ? binding_.varying_ : *binding_.fixed_;
    values.push_back(std::make_shared<const T>(std::move(value)));
    if (varies) program_.dependents.emplace_back();
    return {{static_cast<int>(values.size()) - 1, varies}};
  }

  // Reserves a rule's place in the order, for work that is about to begin.
  int Reserve();
  int num_rules() const { return static_cast<int>(program_.rules.size()); }
  // `variables` must list all that the rule reads or sets.
  void Define(int index, std::span<const AnyVariable> variables, Rule rule);
  // These keep track of the rules that exist, by a key of the caller's making.
  bool Has(const OpKey& key) const { return recorded_.contains(key); }
  AnyVariable& Entry(const OpKey& key) { return recorded_[key]; }

  // Returns a variable that is always `function` of the inputs' values. The function may capture
  // only integers, which tell it from others of its type.
  template <class Function, class... Ts>
  auto Derive(const Function& function, Variable<Ts>... inputs) {
    using T = decltype(function(binding_[inputs]...));
    AnyVariable& known = Entry(RuleKey(function, inputs...));
    if (known) return Variable<T>{known};
    Variable<T> result;
    if constexpr (requires(const T& value) { KeyFor(value, false); }) {
      result = Intern(function(binding_[inputs]...), (inputs.varies || ...));
    } else {
      result = New(function(binding_[inputs]...), (inputs.varies || ...));
    }
    if (result.varies) {
      Define(Reserve(), std::initializer_list<AnyVariable>{inputs..., result},
             [=](Rebinder& r) { r.Set(result, function(r[inputs]...)); });
    }
    known = result;
    return result;
  }

  // Returns `predicate` of the inputs' values. If it holds, it must hold for all other shapes too.
  template <class Predicate, class... Ts>
  bool Assume(const Predicate& predicate, Variable<Ts>... inputs) {
    if (!predicate(binding_[inputs]...)) return false;
    if ((inputs.varies || ...) && recorded_.try_emplace(RuleKey(predicate, inputs...)).second) {
      Define(Reserve(), std::initializer_list<AnyVariable>{inputs...},
             [=](Rebinder& r) { Rebinder::Require(predicate(r[inputs]...)); });
    }
    return true;
  }

  // Says that the compilation fits only the shapes that it is for.
  void Abandon() { program_.complete = false; }

  std::pair<ShapeProgram, Binding> Finish() && {
    return {std::move(program_), std::move(binding_)};
  }

 private:
  struct Hash {
    size_t operator()(const OpKey& key) const;
  };

  static OpKey KeyFor(const TensorType& type, bool varies);
  static OpKey KeyFor(const TensorDesc& desc, bool varies);
  static OpKey KeyFor(const Tensor& constant, bool varies);
  static OpKey KeyFor(const KeyedOp& op, bool /*varies*/) { return op.key; }

  template <class Function, class... Ts>
  static OpKey RuleKey(const Function& function, Variable<Ts>... inputs) {
    static_assert(std::is_trivially_copyable_v<Function>);
    OpKey key;
    key.Reset(typeid(Function));
    if constexpr (!std::is_empty_v<Function>) key.Add(std::as_bytes(std::span(&function, 1)));
    key.Add(inputs.code()...);
    return key;
  }

  ShapeProgram program_;
  Binding binding_;
  std::unordered_map<OpKey, AnyVariable, Hash> interned_;
  std::unordered_map<OpKey, AnyVariable, Hash> recorded_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_SHAPE_PROGRAM_H_
