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

// What comes before a convolution: its data may be in parts, and go through elementwise ops.
struct PrologueSpec {
  std::vector<Part> parts;
  std::vector<BoundPostOp> pre_ops;

  // Whether the data is just input 0.
  bool plain() const { return parts.size() == 1 && pre_ops.empty(); }
};

inline PrologueSpec EmptyPrologue(const PrepareContext& p) { return {{{0, p.input(0).dims[1]}}}; }

// Calls `prepare` as if input 0 were the whole of the data, with its channels innermost.
Prepared PrepareJoined(const PrologueConv::Operands& operands, const PrepareContext& p,
                       FunctionRef<Prepared(PrepareContext&, const PrologueSpec&)> prepare);

// Applies an PrologueSpec as the data is copied.
class PrologueRunner {
 public:
  PrologueRunner(const PrologueSpec& opening, const Layout& layout, const PrepareContext& p,
                 Prepared& prepared);
  // The elements [begin, end) of the data. If it is in parts, they make whole pixels.
  void Copy(const ExecutionContext& c, int64_t begin, int64_t end, float* to) const;

 private:
  std::vector<Part> parts_;
  int64_t channels_;
  std::optional<PostOpChain> chain_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_CONV_PROLOGUE_H_
