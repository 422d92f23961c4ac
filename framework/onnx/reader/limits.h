// The limits on a model, which hold for every format. Each function throws past its limit.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_LIMITS_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_LIMITS_H_

#include <cstdint>

#include "oarlock/platform/error.h"

namespace oarlock::internal {

// Protobuf parses at most 2 GiB.
inline void CheckFileSize(int64_t bytes) {
  OARLOCK_ENFORCE(bytes < int64_t{1} << 31, "the file is past the limit of 2 GiB");
}

// Protobuf parses at most 100 nested messages, and each nested graph of ONNX takes three.
inline void CheckNesting(int depth) {
  constexpr int kMaxNesting = 30;
  OARLOCK_ENFORCE(depth <= kMaxNesting, "graphs and functions nest deeper than ", kMaxNesting,
                  ", or a function calls itself");
}

// Nested calls of functions can multiply a model's nodes exponentially.
inline void CheckNodeCount(int64_t nodes) {
  constexpr int64_t kMaxNodes = 1 << 20;
  OARLOCK_ENFORCE(nodes <= kMaxNodes, "written out in full, the model has more than ", kMaxNodes,
                  " nodes");
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_LIMITS_H_
