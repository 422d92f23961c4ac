#ifndef OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_

#include <optional>
#include <vector>

#include "oarlock/kernels/native/post_ops.h"
#include "oarlock/kernels/native/tuned/loops.h"

namespace oarlock::internal::native {

// What follows a product: the input that is its bias, or -1, and post-ops, whose operands are the
// last inputs.
struct Ending {
  int bias;
  std::vector<PostOp> post_ops;
};

// The activation as a Tail, if it can be one.
std::optional<Tail> TailOf(const Op& op);

// The bias and the post-ops of a dense result with its channels innermost. The common ones become a
// Tail, and the rest follow while the result is still in cache.
class Finisher {
 public:
  // Asks `prepared` for the operands and the result. `overwrite` says that the kernel writes each
  // element once, so that it may take the place of one that is added to it.
  Finisher(const Ending& ending, const Layout& layout, int channel_axis, bool overwrite,
           const PrepareContext& p, Prepared& prepared);

  Tail Bind(const ExecutionContext& c) const;

  bool has_rest() const { return rest_ || !activations_.empty(); }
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
  // The rest: activations, which take many rows to a call, and then all from the next binary op on.
  std::vector<Unary> activations_;
  UnaryRowsLoop activate_ = SimdUnaryRows();
  std::optional<PostOpChain> rest_;
};

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_FINISHER_H_
