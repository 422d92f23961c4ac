// oneDNN's algorithms for elementwise functions, and the cases in which they must not be used.

#ifndef OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
#define OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_

#include <dnnl.hpp>
#include <string_view>

#include "oarlock/framework/ops/activation.h"
#include "oarlock/framework/ops/elementwise.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

inline constexpr std::string_view kLosesNan =
    "strict_math: oneDNN loses a NaN, an infinity or a tiny value here";

// oneDNN adds up in f32, one element after another. Up to here that stays within 1e-4.
inline constexpr int64_t kLongestSum = int64_t{1} << 14;

struct Algorithm {
  dnnl::algorithm id = dnnl::algorithm::undef;
  float alpha = 0;
  float beta = 0;
  std::string_view refusal;  // If not empty, why oneDNN must not run it.
};

Algorithm AlgorithmFor(const Unary& function, const Options& options);
Algorithm AlgorithmFor(BinaryKind kind, const Options& options);

// An activation on input 0, in any dense layout. Other inputs stay as they lie.
Prepared PrepareEltwise(const Unary& function, PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
