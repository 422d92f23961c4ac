#ifndef OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
#define OARLOCK_KERNELS_ONEDNN_POST_OPS_H_

#include <optional>
#include <vector>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/limits.h"

namespace oarlock::onednn::internal {

// Where a primitive writes its result.
struct Destination {
  Layout layout;
  Dims seen;  // Its dims for the primitive. If they are not the output's, both are row-major.
  int channel_axis = 1;  // Among the output's dims.
  int weight_mask = 0;   // The axes of the primitive's weights that make up the output channels.
};

// An epilogue as oneDNN's attributes and their arguments. It has no reversed division.
class PostOps {
 public:
  // With `accumulate`, one residual that nothing else needs becomes a sum in place.
  PostOps(const Epilogue& epilogue, const PrepareContext& p, const Destination& dst,
          bool accumulate);

  const dnnl::primitive_attr& attributes() const { return attributes_; }
  bool accumulates() const { return summed_ >= 0; }

  // Handler::Bind, with the arguments of the post-ops too.
  Prepared Bind(const dnnl::primitive_desc_base& pd, std::vector<Argument> arguments) const;

 private:
  void AddBinary(const PostOp& post, int input, bool accumulate);
  void AddPrelu(int input);
  void AddQuantization(const Epilogue& epilogue);
  int NextId(int argument) const { return DNNL_ARG_ATTR_MULTIPLE_POST_OP(chain_.len()) | argument; }

  const PrepareContext* p_;
  Destination dst_;
  dnnl::primitive_attr attributes_;
  dnnl::post_ops chain_;
  std::vector<Argument> arguments_;
  std::vector<std::pair<int, Layout>> spread_;  // Slopes that are broadcast to this layout first.
  std::vector<int> slopes_;                     // The inputs that prelu reads.
  int summed_ = -1;
};

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
