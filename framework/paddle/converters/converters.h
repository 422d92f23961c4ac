// The table of Paddle's ops, and the helpers that their converters share. A converter is written
// against ImportedNode as ONNX's are, and may call those.

#ifndef OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_CONVERTERS_H_
#define OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_CONVERTERS_H_

#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"

namespace oarlock::internal::paddle {

// Says how to read and convert an op. Each text is a list with spaces between its entries.
struct Signature {
  std::string_view names;         // These are the op's names in the newer format.
  std::string_view legacy_names;  // These are its names in the older one.
  Converter convert;
  // There is an entry for each input slot, in the newer format's order. It gives the slot's names
  // in the older format, with bars between them. The node gets an input for each, or leaves it out.
  //
  //   X          a tensor
  //   axes=A|B   numbers, from a tensor, a list of tensors, or else the attribute "axes"
  //   *X         a list of tensors, which the node gets after all its other inputs
  //   -          a slot that is not read, and has no input
  std::string_view inputs = "X";
  // The output slots are given likewise. Those that follow them have no value.
  std::string_view outputs = "Out";
  std::string_view renamed;  // An entry "a=b" gives the attribute "a" the name "b".
};

// Returns null for an op that is not supported.
const Signature* FindSignature(std::string_view name, bool is_legacy);

// Returns the sorted names of the ops that are supported.
std::vector<std::string> SupportedOps(bool is_legacy);

// Each returns the ops of one source file.
using Signatures = std::vector<Signature>;
Signatures ArraySignatures();
Signatures IndexSignatures();
Signatures MathSignatures();
Signatures NetworkSignatures();
Signatures PoolSignatures();
Signatures RecurrentSignatures();
Signatures ReduceSignatures();
Signatures ResizeSignatures();
Signatures ShapeSignatures();

// A softmax gets this attribute if its result is read only as an operand of matmuls.
inline constexpr std::string_view kOnlyWeighs = "__only_weighs";

// Joins a node's inputs to one i64 vector. It serves a slot of numbers that is given a list of
// tensors.
Value JoinSizes(ImportedNode& n);

// Returns the number in an input if that is a constant with one element.
std::optional<double> ConstantNumber(const ImportedNode& n, size_t input);

// Returns the inputs from `first` on.
std::vector<Value> InputsFrom(const ImportedNode& n, size_t first);

// Rounds floats to whole numbers, with halves away from zero.
Value RoundedAway(ImportedNode& n, Value x);

// Returns the attribute "dtype", or `fallback` if the node lacks it.
inline DType ResultDType(const ImportedNode& n, DType fallback) {
  return DTypeAttribute(n, "dtype", fallback);
}

// Calls `convert` with the channels of input 0 on axis 1, and gives its result the node's
// data_format.
Value InChannelsFirst(ImportedNode& n, Converter convert);
template <Converter convert>
Value ChannelsFirst(ImportedNode& n) {
  return InChannelsFirst(n, convert);
}

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_CONVERTERS_H_
