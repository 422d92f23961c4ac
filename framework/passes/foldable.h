// Says which ops the patterns may fold into weights.

#ifndef OARLOCK_FRAMEWORK_PASSES_FOLDABLE_H_
#define OARLOCK_FRAMEWORK_PASSES_FOLDABLE_H_

#include "oarlock/framework/core/pattern.h"

namespace oarlock::internal {

// Says whether a factor is far from both overflow and underflow in f32. It then makes no difference
// whether it multiplies the weights or their sum.
bool IsSafeFactor(double value);
bool HasSafeFactors(const Match& m, Value value);

// Says whether a convolution or a matmul has constant weights that may be rounded anew. A result
// that must be exact is left alone: 49 ones, each divided by 49, do not add up to 1.
bool HasFoldableWeights(const Match& m, Value head);

// Says whether the parameters of a batch norm are constant, and give safe factors.
bool HasFoldableStatistics(const Match& m, Value norm);

// Adds the ops that give the factor by which a batch norm multiplies each channel.
Value GainOf(const Match& m, Rewriter& r, Value norm);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_FOLDABLE_H_
