// Translates an Epilogue into oneDNN's post-ops, scales and zero points.

#ifndef OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
#define OARLOCK_KERNELS_ONEDNN_POST_OPS_H_

#include <vector>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/limits.h"

namespace oarlock::onednn::internal {

// Describes where a primitive writes its result.
struct Destination {
  Layout layout;
  // These are the result's dims as the primitive sees them. If they differ from the output's dims,
  // both are row-major.
  Dims seen;
  // This is an index into the output's dims.
  int channel_axis = 1;
  // This has a bit for each axis of the primitive's weights that counts output channels.
  int weight_mask = 0;
};

// Holds an epilogue as oneDNN's attributes and the arguments that they need. The epilogue must not
// contain a reversed division.
class PostOps {
 public:
  // If `accumulate` is set, one residual that nothing else reads later becomes oneDNN's in-place
  // sum.
  PostOps(const Epilogue& epilogue, const PrepareContext& p, const Destination& dst,
          bool accumulate);

  const dnnl::primitive_attr& attributes() const { return attributes_; }
  bool accumulates() const { return summed_ >= 0; }

  // Does what Handler::Bind does, and adds the arguments of the post-ops.
  Prepared Bind(const dnnl::primitive_desc_base& pd, std::vector<Argument> arguments) const;

 private:
  void AddBinary(const PostOp& post, int input, bool accumulate);
  void AddPrelu(int input);
  void AddQuantization(const Epilogue& epilogue);
  // Returns the id of an argument of the post-op that is appended next.
  int NextId(int argument) const { return DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain_.len()) | argument; }

  const PrepareContext* p_;
  Destination dst_;
  dnnl::primitive_attr attributes_;
  dnnl::post_ops chain_;
  std::vector<Argument> arguments_;
  // These inputs hold slopes that must first be broadcast to the result's dims, in this layout.
  std::vector<std::pair<int, Layout>> expanded_;
  // These inputs hold the slopes of prelu post-ops.
  std::vector<int> slopes_;
  // This is the input that the sum post-op adds, or -1.
  int summed_ = -1;
};

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
