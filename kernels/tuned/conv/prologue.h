// A prologue is what is fused in front of a convolution: a concat along the channels, and
// elementwise ops. A kernel applies it as it copies its input into cache.

#ifndef OARLOCK_KERNELS_TUNED_CONV_PROLOGUE_H_
#define OARLOCK_KERNELS_TUNED_CONV_PROLOGUE_H_

#include <optional>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::kernels::tuned {

// An input that holds some of the channels of a convolution's data.
struct Part {
  int input;
  int64_t channels;
};

// Describes a prologue. The parts are concatenated, and the pre-ops are applied to the result.
struct PrologueSpec {
  std::vector<Part> parts;
  std::vector<BoundPostOp> pre_ops;

  // Returns whether there is nothing to do, so that the data can be read in place.
  bool plain() const { return parts.size() == 1 && pre_ops.empty(); }
};

inline PrologueSpec EmptyPrologue(const PrepareContext& p) {
  return {{{kData, p.input(kData).dims[1]}}};
}

// Calls `prepare` with a context in which the data input is the whole concatenated tensor,
// channels-last. It then asks for each real part in that layout.
Prepared PrepareWithPrologue(const PrologueConv::Operands& operands, const PrepareContext& p,
                             FunctionRef<Prepared(PrepareContext&, const PrologueSpec&)> prepare);

// Applies a PrologueSpec while it copies the data. The constructor asks `prepared` for the operands
// of the pre-ops, in the axis order of `layout`.
class PrologueRunner {
 public:
  PrologueRunner(const PrologueSpec& prologue, const Layout& layout, const PrepareContext& p,
                 Prepared& prepared);
  // Writes the elements [begin, end) of the prologue's result to `to`. If the data has several
  // parts, the range must consist of whole pixels.
  void Copy(const ExecutionContext& c, int64_t begin, int64_t end, float* to) const;

 private:
  std::vector<Part> parts_;
  int64_t channels_;
  std::optional<PostOpChain> chain_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_CONV_PROLOGUE_H_
