#ifndef OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_

#include <optional>
#include <vector>

#include "oarlock/kernels/native/post_ops.h"
#include "oarlock/kernels/native/tuned/loops.h"

namespace oarlock::internal::native {

// The bias and the post-ops of a dense result with its channels innermost. The common ones become a
// Tail, and the rest follow while the result is still in cache.
class Finisher {
 public:
  // Asks `prepared` for the operands and the result. `overwrite` says that the kernel writes each
  // element once, so that it may take the place of one that is added to it.
  Finisher(const std::vector<PostOp>& post_ops, const Layout& layout, int channel_axis,
           bool overwrite, const PrepareContext& p, Prepared& prepared);

  Tail Bind(const ExecutionContext& c) const;

  // The rest, on `rows` stretches of `count` elements that start `stride` apart.
  void Rest(ExecutionContext& c, int64_t begin, int64_t count, int64_t rows = 1,
            int64_t stride = 0) const;

 private:
  Tail tail_;
  // Inputs, or -1.
  int bias_ = -1;
  int before_ = -1;
  int slopes_ = -1;
  int after_ = -1;
  std::optional<PostOpChain> rest_;
};

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_
