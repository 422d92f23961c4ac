// Rewrites a model so that each of its sequences is the two tensors of sequence_format.h. Branches,
// loops and functions then need no knowledge of sequences.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCES_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCES_H_

#include "oarlock/framework/onnx/reader/reader.h"

namespace oarlock::internal {

// Finds the values that are sequences. Wherever such a value is named, the name of its table
// follows. Throws if an op that takes a tensor is given a sequence, or the other way round.
void SplitSequences(ModelDef& model);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_SEQUENCES_H_
