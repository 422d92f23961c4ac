#ifndef OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
#define OARLOCK_KERNELS_ONEDNN_POST_OPS_H_

#include <optional>
#include <vector>

#include "oarlock/framework/ops/fused.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/limits.h"
#include "oarlock/kernels/onednn/register.h"

namespace oarlock::onednn::internal {

// Where a primitive writes its result.
struct Destination {
  Layout layout;
  Dims seen;  // Its dims for the primitive. If they are not the output's, both are row-major.
  int channel_axis = 1;  // Among the output's dims.
  int weight_mask = 0;   // The axes of the primitive's weights that make up the output channels.
};

// An epilogue as oneDNN's attributes and their arguments.
class PostOps {
 public:
  // With `accumulate`, one residual that nothing else needs becomes a sum in place.
  PostOps(const Epilogue& epilogue, const PrepareContext& p, const Destination& dst,
          bool accumulate);

  const dnnl::primitive_attr& attributes() const { return attributes_; }
  bool accumulates() const { return summed_ >= 0; }

  // Handler::Bind, with the arguments of the post-ops too.
  Prepared Bind(const dnnl::primitive_desc_base& pd, const dnnl::primitive& primitive,
                std::vector<Argument> arguments) const;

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
  int summed_ = -1;
};

// Registers `prepare(base, epilogue, p)` for an op, and for its Fused and Int8 forms.
template <class Base>
void RegisterWithPostOps(Registry& registry, std::string_view name,
                         Prepared (*prepare)(const Base&, const Epilogue&, PrepareContext&)) {
  registry.AddKernel<Base>(
      kOnednnBackend, name, {DType::kF32},
      [prepare](const Base& op, PrepareContext& p) { return prepare(op, {}, p); });
  const auto fused = [prepare](const auto& op, PrepareContext& p) {
    const std::string refusal = FusionRefusal(p);
    return refusal.empty() ? prepare(op.base, op.epilogue, p) : Decline(refusal);
  };
  registry.AddKernel<Fused<Base>>(kOnednnBackend, name, {DType::kF32}, fused);
  registry.AddKernel<Int8<Base>>(kOnednnBackend, name, {DType::kU8, DType::kI8}, fused);
}

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_POST_OPS_H_
