// Implements the attributes and type inference of the counting ops.

#include "oarlock/framework/ops/tensor/counting.h"

#include <algorithm>

namespace oarlock::internal {

std::vector<TensorType> UniqueRows::Infer(const Inputs& in) {
  OARLOCK_ENFORCE(in[0].rank() == 2, "x must be a matrix");
  const TensorType list{DType::kI64, {in[0].dims[0]}};
  return {list, list, list, {DType::kI64, {}}};
}

void CountNgrams::Attributes(AttributeVisitor& v) {
  v("pool", pool);
  v("starts", starts);
  v("columns", columns);
  v("min_length", min_length);
  v("max_length", max_length);
  v("max_skip", max_skip);
}

TensorType CountNgrams::Infer(const TensorType& tokens) const {
  OARLOCK_ENFORCE(tokens.rank() == 2, "the tokens must be a matrix");
  OARLOCK_ENFORCE(min_length > 0 && min_length <= max_length && max_skip >= 0,
                  "the lengths of the n-grams, or the skip, are out of range");
  int64_t ngrams = 0;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t start = starts[length - 1];
    OARLOCK_ENFORCE(start >= 0 && start <= EndOf(length) && (EndOf(length) - start) % length == 0 &&
                        EndOf(length) <= std::ssize(pool),
                    "the pool does not hold whole ", length, "-grams");
    ngrams += (EndOf(length) - start) / length;
  }
  OARLOCK_ENFORCE(ngrams > 0 && ngrams == std::ssize(columns), "each of the pool's ", ngrams,
                  " n-grams needs a column");
  const auto [least, most] = std::ranges::minmax(columns);
  OARLOCK_ENFORCE(least >= 0 && most < kMaxElements, "a column is out of range");
  return {DType::kF32, {tokens.dims[0], most + 1}};
}

}  // namespace oarlock::internal
