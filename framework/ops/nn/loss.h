// The softmax cross-entropy loss, and the ops to which it is lowered.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_LOSS_H_
#define OARLOCK_FRAMEWORK_OPS_NN_LOSS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Takes logits and labels, and gives the loss of each sample, in the logits' shape without `axis`.
// Integer labels are class indices; they have the result's shape, or the logits' with a 1 at
// `axis`. Float labels are probabilities, and have the logits' shape.
struct SoftmaxCrossEntropy {
  static constexpr std::string_view kName = "softmax_cross_entropy";
  int axis = -1;
  int64_t ignore_index = -100;  // Samples of this class have zero loss and gradient.

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("ignore_index", ignore_index);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const TensorType&, const TensorType&) { internal::AlwaysLowered(); }
};

namespace internal {

// Computes the negative log-likelihood. Takes log-probabilities x, and i64 labels in the shape of x
// with a 1 at `axis`. Gives the negated element of x that each label picks along that axis.
struct NllLoss {
  static constexpr std::string_view kName = "nll_loss";
  int axis = -1;
  int64_t ignore_index = -100;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("ignore_index", ignore_index);
  }
  TensorType Infer(const TensorType& x, const TensorType& labels) const;
  void Grad(GradBuilder& g) const;
};

// Takes x, the labels and the upstream gradient of an NllLoss, and gives the gradient of x.
struct NllLossGrad {
  static constexpr std::string_view kName = "nll_loss_grad";
  static constexpr Arity kArity = {3, 3};
  NllLoss forward;

  void Attributes(AttributeVisitor& v) { forward.Attributes(v); }
  TensorType Infer(const Inputs& in) const {
    RequireUpstream(in[2], forward.Infer(in[0], in[1]));
    return in[0];
  }
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_LOSS_H_
