// Applies the epilogue of a quantized op to tiles of its sums, while they are in the L1 cache.

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_FINISHER_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_FINISHER_H_

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/tuned/quantized/loops.h"

namespace oarlock::internal::kernels::tuned {

// Most epilogues are one pass in registers. A post-op that the registers lack, such as a gelu, ends
// a pass, works on the tile in place, and is followed by another pass.
class Finisher {
 public:
  static constexpr int kMaxInputs = 64;
  using Pointers = std::array<const void*, kMaxInputs>;

  struct Spec {
    const Epilogue& epilogue;
    std::optional<int> bias;
    const std::vector<BoundPostOp>& post_ops;
    // The result is dense. A tile's columns run along `channel_axis`, which is its innermost, or
    // along no axis in particular if that is -1.
    Layout layout;
    int channel_axis;
  };
  // Asks `prepared` for the layouts of the operands and the result.
  Finisher(const Spec& spec, const PrepareContext& p, Prepared& prepared);

  // Says whether Finish needs nothing of its context but the output.
  bool reads_only_pointers() const {
    return std::ranges::none_of(passes_, [](const Pass& pass) { return pass.binary.has_value(); });
  }
  // Returns the data of the inputs of one call.
  static Pointers PointersOf(const ExecutionContext& c);
  // Writes the tile's part of output 0. It overwrites the sums.
  void Finish(ExecutionContext& c, const Pointers& inputs, SumTile tile) const;

 private:
  struct Pass {
    std::vector<FinishStep> steps;
    // One of these two follows each pass but the last.
    std::optional<Unary> activation;
    std::optional<PostOpChain> binary;
  };

  std::vector<Pass> passes_;
  float scale_;
  std::vector<float> channel_scales_;
  std::optional<int> bias_;
  Quantization output_;
  FinishLoop loop_ = SimdFinish();
  UnaryRowsLoop activate_ = SimdUnaryRows();
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_FINISHER_H_
