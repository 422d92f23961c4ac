// Helpers that add common combinations of ops to a graph, for use in Lower and Grad.

#ifndef OARLOCK_FRAMEWORK_OPS_BUILDING_H_
#define OARLOCK_FRAMEWORK_OPS_BUILDING_H_

#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// Returns a tensor of the given type with `value` in every element.
Value Filled(OpBuilder& b, const TensorType& type, double value);
// Returns a constant scalar with the dtype of `like`.
Value ScalarLike(OpBuilder& b, Value like, double value);
// Casts x to f32 if it is a 16-bit float, and otherwise returns it unchanged.
Value Widened(OpBuilder& b, Value x);
// Reshapes x to exactly `dims`: a 0 means an empty axis, and does not copy a dim of x.
Value ReshapeTo(OpBuilder& b, Value x, const Dims& dims);
// Returns the axes on which two shapes of equal rank have different dims.
Dims AxesThatDiffer(const Dims& a, const Dims& b);
// Sums x down to `dims`, which have the rank of x. This is the gradient of a broadcast from `dims`.
Value SumTo(OpBuilder& b, Value x, const Dims& dims);
// Reshapes a vector to [1, C, 1, ...], so that it broadcasts along the channels of `like`.
Value AlongChannels(OpBuilder& b, Value vector, Value like);
// Sums x over every axis except axis 1, the channels.
Value SumPerChannel(OpBuilder& b, Value x);

// Lowers an NHWC op to its NCHW form, so that no other code has to know data_format. It transposes
// the inputs that `images` lists to channels-first dims, adds the NCHW op, and, if `gives_image` is
// set, transposes output 0 back. The transposes are views. Returns no values if the op is NCHW
// already.
std::vector<Value> LowerDataFormat(const Op& op, OpBuilder& b, const Dims& images = {0},
                                   bool gives_image = true);

// Returns all the inputs of the op that is being lowered.
std::vector<Value> AllInputs(const OpBuilder& b);

// Returns the indices of those among the op's first `count` inputs whose gradients are wanted.
Dims WantedInputs(const GradBuilder& g, int count);
// Sets gradients[i] as the gradient of input i, for each i.
void SetGradients(GradBuilder& g, const std::vector<Value>& gradients);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_BUILDING_H_
