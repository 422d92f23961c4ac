#ifndef OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_
#define OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_

#include <optional>
#include <vector>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

// Says what follows a product: the input that is its bias, and its post-ops with their operands.
using EpilogueSpec = FusedOperands;

// The activation as a RegisterEpilogue, if it can be one.
std::optional<RegisterEpilogue> RegisterEpilogueOf(const Op& op);

// The bias and the post-ops of a dense result with its channels innermost. The common ones become a
// RegisterEpilogue, and the rest follow while the result is still in cache.
class EpilogueRunner {
 public:
  // Asks `prepared` for the operands and the result. `overwrite` says that the kernel writes each
  // element once, so that it may take the place of one that is added to it.
  EpilogueRunner(const EpilogueSpec& ending, const Layout& layout, int channel_axis, bool overwrite,
                 const PrepareContext& p, Prepared& prepared);

  RegisterEpilogue Bind(const ExecutionContext& c) const;

  bool has_rest() const { return rest_ || !activations_.empty(); }
  // The rest, on `rows` stretches of `count` elements that start `stride` apart.
  void Rest(ExecutionContext& c, int64_t begin, int64_t count, int64_t rows = 1,
            int64_t stride = 0) const;

 private:
  RegisterEpilogue tail_;
  // Inputs, or -1.
  int bias_ = -1;
  int before_ = -1;
  int slopes_ = -1;
  int after_ = -1;
  // The rest: activations, which take many rows to a call, and then all from the next binary op on.
  std::vector<Unary> activations_;
  UnaryRowsLoop activate_ = SimdUnaryRows();
  std::optional<PostOpChain> rest_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_
