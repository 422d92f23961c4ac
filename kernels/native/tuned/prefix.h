#ifndef OARLOCK_KERNELS_NATIVE_TUNED_PREFIX_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_PREFIX_H_

#include <optional>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/composite.h"
#include "oarlock/kernels/native/post_ops.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::native {

// An input that holds some of the channels of a convolution's data.
struct Part {
  int input;
  int64_t channels;
};

// What comes before a convolution: its data may be in parts, and go through elementwise ops.
struct Opening {
  std::vector<Part> parts;
  std::vector<PostOp> pre_ops;
  int first_operand = 0;

  // Whether the data is just input 0.
  bool plain() const { return parts.size() == 1 && pre_ops.empty(); }
};

inline Opening PlainOpening(const PrepareContext& p) { return {{{0, p.input(0).dims[1]}}}; }

// Calls `prepare` as if input 0 were the whole of the data, with its channels innermost.
Prepared PrepareJoined(const PrefixedConv& op, const PrepareContext& p,
                       FunctionRef<Prepared(PrepareContext&, const Opening&)> prepare);

// Applies an Opening as the data is copied.
class Prefix {
 public:
  Prefix(const Opening& opening, const Layout& layout, const PrepareContext& p, Prepared& prepared);
  // The elements [begin, end) of the data. If it is in parts, they make whole pixels.
  void Copy(const ExecutionContext& c, int64_t begin, int64_t end, float* to) const;

 private:
  std::vector<Part> parts_;
  int64_t channels_;
  std::optional<PostOpChain> chain_;
};

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_PREFIX_H_
