// What an op means, with no word of layouts or backends. An op is a plain struct:
//
//   static constexpr std::string_view kName         required
//   fields, listed in Attributes(AttributeVisitor&) if it has any
//   Infer(x), Infer(x, y) or Infer(const Inputs&)   required; the last form needs kArity
//   Lower(LowerBuilder&)                            optional: rewrite to a canonical form
//   static constexpr bool kPure = false             if equal inputs may give other outputs
//   Grad(GradBuilder&)                              optional: the gradients of its inputs
//   DataFormat data_format                          optional: what the axes of input 0 and output 0
//                                                   mean. Infer and kernels only see kNCHW.
//
// docs/adding-an-op.md has an example.

#ifndef OARLOCK_FRAMEWORK_CORE_OP_H_
#define OARLOCK_FRAMEWORK_CORE_OP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "oarlock/framework/core/attribute.h"
#include "oarlock/framework/core/tensor.h"

namespace oarlock {

// Says which axis holds the channels, at any rank: the second or the last.
enum class DataFormat : uint8_t { kNCHW, kNHWC };
std::span<const EnumName<DataFormat>> NamesOf(DataFormat);

// How many inputs and outputs an op has. Optional inputs come last.
struct Arity {
  static constexpr int kAny = 1 << 30;

  int min_inputs = 1;
  int max_inputs = 1;
  int outputs = 1;
};

// Names one value of a Program.
struct Value {
  int id = -1;
  bool operator==(const Value&) const = default;
};

// An op's inputs, as its definition sees them.
class Inputs {
 public:
  void Add(const TensorType& type, const Tensor& constant = {}) {
    inputs_.emplace_back(type, constant);
  }
  void Reserve(size_t count) { inputs_.reserve(count); }

  int size() const { return static_cast<int>(inputs_.size()); }
  const TensorType& operator[](int i) const { return inputs_[i].first; }
  // Returns the value of a constant input, and null for any other.
  const Tensor* constant(int i) const {
    return inputs_[i].second.defined() ? &inputs_[i].second : nullptr;
  }

 private:
  std::vector<std::pair<TensorType, Tensor>> inputs_;
};

class GradBuilder;
class LowerBuilder;
class Op;

namespace internal {

class GraphBuilder;

template <class T>
concept OpStruct = requires { std::string_view(T::kName); };

// The interface behind Op. TypedOp implements it for each op struct.
class OpModel {
 public:
  virtual ~OpModel() = default;

  virtual std::string_view name() const = 0;
  virtual const std::type_info& type() const = 0;
  virtual const void* get() const = 0;
  virtual Arity arity() const = 0;
  virtual void Visit(AttributeVisitor& visitor) const = 0;
  // Returns a copy whose fields the visitor has set.
  virtual Op Changed(AttributeVisitor& visitor) const = 0;
  virtual bool channels_last() const = 0;
  virtual std::vector<TensorType> Infer(const Inputs& inputs) const = 0;
  // Returns no values if the op stays as it is.
  virtual std::vector<Value> Lower(LowerBuilder& builder) const = 0;
  virtual bool pure() const = 0;
  // Says whether Lower adds the same ops whatever the shapes are, so that it need not be replayed.
  virtual bool ignores_shapes() const = 0;
  // Says whether Lower, and that of every op which it adds, is Oarlock's own code.
  virtual bool is_imported() const = 0;
  virtual bool has_gradient() const = 0;
  virtual void Grad(GradBuilder& builder) const = 0;
};

template <class T>
class TypedOp;

template <class T>
void VisitAttributes(const T& op, AttributeVisitor& visitor) {
  // Only Changed() passes a visitor that writes, and it passes a copy.
  if constexpr (!std::is_empty_v<T>) const_cast<T&>(op).Attributes(visitor);
}

// Makes `key` stand for the op, by its type and every attribute.
template <OpStruct T>
void SetKey(OpKey& key, const T& op) {
  key.Reset(typeid(T));
  AttributeVisitor visitor(key);
  VisitAttributes(op, visitor);
}

}  // namespace internal

// Holds an op struct of any type, with its attributes. It is cheap to copy.
class Op {
 public:
  template <internal::OpStruct T>
  Op(T op) : model_(std::make_shared<internal::TypedOp<T>>(std::move(op))) {}

  std::string_view name() const { return model_->name(); }
  AttributeMap attributes() const;
  // Returns a copy with these attributes set. It throws for a name or a kind of value that the op
  // does not have.
  Op With(const AttributeMap& attributes) const;

  // Returns the struct, or null if it is of another type.
  template <class T>
  const T* TryAs() const {
    return model_->type() == typeid(T) ? static_cast<const T*>(model_->get()) : nullptr;
  }
  template <class T>
  const T& As() const {
    const T* op = TryAs<T>();
    OARLOCK_ENFORCE(op != nullptr, "op '", name(), "' is not of the type that defines ", T::kName);
    return *op;
  }

  // For the framework.
  const internal::OpModel& model() const { return *model_; }

 private:
  std::shared_ptr<const internal::OpModel> model_;
};

// Gives text such as "softmax(axis=1)".
std::string ToString(const Op& op);

// Lets one op add others to the graph, in its Lower or its Grad. They are lowered in their turn.
class OpBuilder {
 public:
  virtual const Inputs& inputs() const = 0;
  virtual Value in(int i) const = 0;
  virtual const TensorType& type(Value value) const = 0;
  // Returns null unless the value is constant.
  virtual const Tensor* constant(Value value) const = 0;
  virtual std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) = 0;
  Value Add(const Op& op, std::vector<Value> inputs) { return AddMany(op, std::move(inputs))[0]; }
  virtual Value Constant(const Tensor& tensor) = 0;

 protected:
  ~OpBuilder() = default;
};

// An op's Lower gets this. Lower returns the value that replaces the op's output, or nothing if the
// op stays as it is. For several outputs it returns a vector. It is called again when the shapes
// change, and must depend on nothing but the op and what the builder tells it.
class LowerBuilder : public OpBuilder {
 public:
  // Returns the elements of a small value on which a shape depends, in row-major order. If the
  // value is not constant, the plan ends here, and Lower is called again once it has been computed.
  // So Lower must ask the same questions whenever it has had the same answers.
  virtual Tensor Known(Value value) = 0;

  // The rest is for the framework.

  // Ends the plan here, has the runtime run an op that owns a body, and returns its results.
  virtual std::vector<Value> Call(const Op& op, std::vector<Value> inputs) = 0;
  // Returns an i64 scalar that is 0 in the first run that asks for it, 1 in the next, and so on.
  virtual Value NumberOfRun() = 0;
  // Says whether the program has gradients, which may pass through this op.
  virtual bool differentiated() const = 0;
  // A plan whose lowering has used this fits no other shapes.
  virtual internal::GraphBuilder& graph_builder() = 0;

 protected:
  ~LowerBuilder() = default;
};

// An op's Grad gets this. Grad sees the op as its kernels do, and calls Set for each input whose
// gradient is not zero. It is called only if some input's gradient is wanted.
class GradBuilder : public OpBuilder {
 public:
  virtual Value out(int i) const = 0;
  // Returns the upstream gradient of output i, which is all zeros unless has_dout(i).
  virtual Value dout(int i) = 0;
  virtual bool has_dout(int i) const = 0;
  // Says whether this input's gradient is needed. It is false for an optional input that the op was
  // not given. Set ignores a gradient that is not wanted.
  virtual bool wants(int input) const = 0;
  virtual void Set(int input, Value gradient) = 0;

 protected:
  ~GradBuilder() = default;
};

namespace internal {

void SetKey(OpKey& key, const Op& op);
OpKey KeyOf(const Op& op);

// Throws unless the op takes this many inputs.
void CheckArity(const Op& op, size_t inputs);

// Adapts an op struct to OpModel. It finds out at compile time which optional members the struct
// has.
template <class T>
class TypedOp final : public OpModel {
 public:
  explicit TypedOp(T op) : op_(std::move(op)) {}

  std::string_view name() const override {
    if constexpr (kVaries) return op_.signature().first;
    return T::kName;
  }
  const std::type_info& type() const override { return typeid(T); }
  const void* get() const override { return &op_; }
  void Visit(AttributeVisitor& visitor) const override { VisitAttributes(op_, visitor); }
  bool pure() const override {
    return !requires { requires !T::kPure; };
  }
  bool ignores_shapes() const override {
    return requires { requires T::kIgnoresShapes; };
  }
  bool is_imported() const override {
    return requires { requires T::kIsImported; };
  }
  bool has_gradient() const override { return kHasGrad; }

  Arity arity() const override {
    if constexpr (kVaries) {
      return op_.signature().second;
    } else if constexpr (kUnary) {
      return {1, 1};
    } else if constexpr (kBinary) {
      return {2, 2};
    } else {
      return T::kArity;
    }
  }

  Op Changed(AttributeVisitor& visitor) const override {
    T copy = op_;
    VisitAttributes(copy, visitor);
    return copy;
  }

  bool channels_last() const override {
    if constexpr (requires { op_.data_format == DataFormat::kNHWC; }) {
      return op_.data_format == DataFormat::kNHWC;
    }
    return false;
  }

  std::vector<TensorType> Infer(const Inputs& inputs) const override {
    if constexpr (kUnary) {
      return {op_.Infer(inputs[0])};
    } else if constexpr (kBinary) {
      return {op_.Infer(inputs[0], inputs[1])};
    } else {
      return {op_.Infer(inputs)};
    }
  }

  std::vector<Value> Lower([[maybe_unused]] LowerBuilder& builder) const override {
    if constexpr (requires { op_.Lower(builder).size(); }) {
      return op_.Lower(builder);
    } else if constexpr (requires { op_.Lower(builder); }) {
      if (const std::optional<Value> lowered = op_.Lower(builder)) return {*lowered};
    }
    return {};
  }

  void Grad([[maybe_unused]] GradBuilder& builder) const override {
    if constexpr (kHasGrad) op_.Grad(builder);
  }

 private:
  // One struct may stand for many ops, as an importer's does. Its signature() then gives the name
  // and the arity of each.
  static constexpr bool kVaries = requires(const T& op) { op.signature(); };
  static constexpr bool kUnary = requires(const T& op, const TensorType& x) { op.Infer(x); };
  static constexpr bool kBinary = requires(const T& op, const TensorType& x) { op.Infer(x, x); };
  static constexpr bool kHasGrad = requires(const T& op, GradBuilder& g) { op.Grad(g); };

  T op_;
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_OP_H_
