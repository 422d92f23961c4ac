// The op behind ONNX's RNN, GRU and LSTM.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_RECURRENT_H_
#define OARLOCK_FRAMEWORK_OPS_NN_RECURRENT_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

enum class Cell : uint8_t { kRnn, kGru, kLstm };
std::span<const EnumName<Cell>> NamesOf(Cell);

enum class Direction : uint8_t { kForward, kReverse, kBidirectional };
std::span<const EnumName<Direction>> NamesOf(Direction);

// A function that a cell applies to its gates. ONNX's specification of LSTM has the formulas.
struct GateFunction {
  enum class Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus,
  };
  Kind kind = Kind::kSigmoid;
  double alpha = 0;
  double beta = 0;
};

// Runs a cell along a sequence, in one or both directions. With D directions, G gates and H units,
// the inputs are:
//
//   x                  [steps, batch, features]
//   input weights      [D, G * H, features]
//   recurrent weights  [D, G * H, H]
//   biases             [D, 2 * G * H]    Those of the input come first.
//   hidden state       [D, batch, H]
//   cell state         [D, batch, H]     Only an LSTM changes it.
//   peepholes          [D, 3 * H]        They are there if `has_peepholes` is set.
//   lengths            i32 [batch]       They are optional.
//
// The outputs are the hidden states as [steps, D, batch, H], and the last hidden and cell states.
// Past its length, a sample gives zeros and keeps its states. Gates are in ONNX's order: update,
// reset and candidate for a GRU; input, output, forget and candidate for an LSTM.
struct Recurrent {
  static constexpr std::string_view kName = "recurrent";
  static constexpr Arity kArity = {6, 8, 3};
  enum Operand : uint8_t { kX, kInputWeights, kWeights, kBiases, kHidden, kCell, kPeepholes };

  Cell cell = Cell::kLstm;
  Direction direction = Direction::kForward;
  // Each direction has 1, 2 or 3 functions in turn, by its cell. If this is empty, they are the
  // usual.
  std::vector<GateFunction> functions;
  double clip = 0;  // If it is above 0, it bounds the magnitude of each gate before its function.
  bool has_peepholes = false;
  bool couples_gates = false;        // An LSTM's forget gate is 1 minus its input gate.
  bool linear_before_reset = false;  // A GRU resets the product with its state, and not the state.

  int directions() const { return direction == Direction::kBidirectional ? 2 : 1; }
  bool runs_backwards(int d) const { return d == 1 || direction == Direction::kReverse; }
  int gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  // A GRU's candidate depends on its reset gate, so it is not computed with the other gates.
  int joint_gates() const { return cell == Cell::kGru ? 2 : gates(); }
  int functions_per_direction() const { return static_cast<int>(cell) + 1; }
  GateFunction Function(int d, int which) const;
  // Returns the place among the inputs that the lengths would have.
  int lengths_input() const { return kPeepholes + (has_peepholes ? 1 : 0); }

  void Attributes(AttributeVisitor& v);
  // In a program with gradients, it is unrolled into ops that have them.
  std::vector<Value> Lower(LowerBuilder& b) const;
  std::vector<TensorType> Infer(const Inputs& in) const;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_RECURRENT_H_
