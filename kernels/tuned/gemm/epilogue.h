// Splits the epilogue of a convolution or a matmul (its bias and post-ops) into the part that
// microkernels apply in registers and the part that follows while the result is still in cache.

#ifndef OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_
#define OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_

#include <optional>
#include <vector>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

// Describes an epilogue: which input is the bias, and the post-ops with their operands.
using EpilogueSpec = FusedOperands;

// Returns the op as a RegisterEpilogue, if it is an activation that the microkernels implement.
std::optional<RegisterEpilogue> RegisterEpilogueOf(const Op& op);

// Runs the epilogue of a dense result whose channels are innermost. The longest leading run of
// post-ops that fits a RegisterEpilogue becomes one. The kernel passes that to its microkernel, and
// then calls ApplyRest on each part of the result that it has written.
class EpilogueRunner {
 public:
  // Asks `prepared` for the layouts of the operands and the result. `overwrite` says that the
  // kernel writes each element only once, so that the result may take the memory of a residual.
  EpilogueRunner(const EpilogueSpec& spec, const Layout& layout, int channel_axis, bool overwrite,
                 const PrepareContext& p, Prepared& prepared);
  // The usual case is a channels-last convolution that writes each element once.
  EpilogueRunner(const EpilogueSpec& spec, const PrepareContext& p, Prepared& prepared)
      : EpilogueRunner(spec, Layout::ChannelsLast(p.output(0).dims), 1, true, p, prepared) {}

  // Returns the register epilogue with its pointers set to the inputs of this call.
  RegisterEpilogue Bind(const ExecutionContext& c) const;

  bool has_rest() const { return chain_ || !activations_.empty(); }
  // Applies the remaining post-ops to `rows` runs of `count` elements of output 0. The first run
  // starts at `begin`, and the runs lie `stride` apart.
  void ApplyRest(ExecutionContext& c, int64_t begin, int64_t count, int64_t rows = 1,
                 int64_t stride = 0) const;

 private:
  RegisterEpilogue epilogue_;
  // These are the inputs that the register epilogue reads, or -1 where it has no such step.
  int bias_ = -1;
  int before_ = -1;
  int slopes_ = -1;
  int after_ = -1;
  // The remaining post-ops start with activations, which handle many rows in one call. Everything
  // from the next binary op on goes through a PostOpChain, row by row.
  std::vector<Unary> activations_;
  UnaryRowsLoop activate_ = SimdUnaryRows();
  std::optional<PostOpChain> chain_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_EPILOGUE_H_
