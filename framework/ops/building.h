// What lowerings and gradients share.

#ifndef OARLOCK_FRAMEWORK_OPS_BUILDING_H_
#define OARLOCK_FRAMEWORK_OPS_BUILDING_H_

#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

Value Filled(OpBuilder& b, const TensorType& type, double value);
// A scalar with the dtype of `like`.
Value Like(OpBuilder& b, Value like, double value);
// x in f32 if it is a 16-bit float, and else as it is.
Value Widened(OpBuilder& b, Value x);
// A reshape to exactly these dims.
Value ReshapeTo(OpBuilder& b, Value x, const Dims& dims);
Dims AxesThatDiffer(const Dims& a, const Dims& b);
// Undoes a broadcast from `dims`, which have the rank of x.
Value SumTo(OpBuilder& b, Value x, const Dims& dims);
// A vector, with ones around it so that it broadcasts along axis 1 of `like`.
Value AlongChannels(OpBuilder& b, Value vector, Value like);
// The sum over every axis but 1.
Value SumPerChannel(OpBuilder& b, Value x);

// The one place that knows data_format: views, the op on channels-first dims, and a view of output
// 0. It returns nothing for an op that is NCHW. `images` are the inputs that have the format.
std::vector<Value> LowerDataFormat(const Op& op, OpBuilder& b, const Dims& images = {0},
                                   bool gives_image = true);

// Those of the op's first `count` inputs whose gradients are wanted.
Dims WantedInputs(const GradBuilder& g, int count);
void SetAll(GradBuilder& g, const std::vector<Value>& gradients);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_BUILDING_H_
