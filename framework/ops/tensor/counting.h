// Ops that count how often things occur in a tensor.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_COUNTING_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_COUNTING_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// Takes a matrix, and finds its distinct rows. NaNs are equal to each other, and sort last. It
// gives three i64 vectors with an element for each row, and then the number of distinct rows:
//
//   0: where each distinct row first occurs, filled up with zeros
//   1: which distinct row each row is
//   2: how often each distinct row occurs, filled up with zeros
struct UniqueRows {
  static constexpr std::string_view kName = "unique_rows";
  static constexpr Arity kArity = {1, 1, 4};
  bool sorted = true;  // If it is not set, the distinct rows are in the order of their occurrence.

  void Attributes(AttributeVisitor& v) { v("sorted", sorted); }
  static std::vector<TensorType> Infer(const Inputs& in);
};

// Takes i64 tokens [N, length], and counts given n-grams in each row, as ONNX's TfIdfVectorizer
// does. Gives f32 [N, columns].
struct CountNgrams {
  static constexpr std::string_view kName = "count_ngrams";
  std::vector<int64_t> pool;    // It has the tokens of all 1-grams, then of all 2-grams, and so on.
  std::vector<int64_t> starts;  // These are the places in the pool where each length starts.
  std::vector<int64_t> columns;  // The result counts each n-gram of the pool in this column.
  int64_t min_length = 1;
  int64_t max_length = 1;
  int64_t max_skip =
      0;  // An n-gram's tokens may lie equally far apart, with up to so many between.

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& tokens) const;
  // Returns the place in the pool where the n-grams of a length end.
  int64_t EndOf(int64_t length) const {
    return length < std::ssize(starts) ? starts[length] : std::ssize(pool);
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_COUNTING_H_
