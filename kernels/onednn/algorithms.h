// oneDNN's algorithms for elementwise functions, and the cases in which they must not be used.

#ifndef OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
#define OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_

#include <dnnl.hpp>
#include <limits>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// Every float but NaN.
inline constexpr ValueRange kNumbers = ValueRange::UpTo(std::numeric_limits<float>::infinity());
inline constexpr ValueRange kFinite;
// No product of two such values overflows, nor a sum of such products.
inline constexpr ValueRange kModest = ValueRange::UpTo(1e15F);

// oneDNN adds up in f32, one element after another. Up to here that stays within 1e-4.
inline constexpr int64_t kLongestSum = int64_t{1} << 14;
inline std::string Drifts(int64_t terms) {
  return StrCat("oneDNN's f32 sum would drift over ", terms, " elements");
}

struct Algorithm {
  dnnl::algorithm id = dnnl::algorithm::undef;
  float alpha = 0;
  float beta = 0;
  std::string_view refusal;  // If not empty, why oneDNN must not run it.
  // If set, the algorithm is right only for operands in this range.
  std::optional<ValueRange> range;
};

Algorithm AlgorithmFor(const Unary& function);
Algorithm AlgorithmFor(BinaryKind kind);

// An activation on input 0, in any dense layout. Other inputs stay as they lie.
Prepared PrepareEltwise(const Unary& function, PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
