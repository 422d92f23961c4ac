// Adds an activation's gradient op to a graph.

#include "oarlock/framework/ops/math/activation_grad.h"

namespace oarlock::internal {

void AddActivationGrad(const Op& op, GradBuilder& g) {
  if (const auto* scale = op.TryAs<Scale>())
    return g.Set(0, g.Add(Scale{scale->scale}, {g.dout(0)}));
  ActivationGradOps::ForEach([&]<class T>() {
    const auto* forward = op.TryAs<decltype(T::forward)>();
    if (forward == nullptr) return;
    const Value saved = SavesOutput(forward->Function().kind) ? g.out(0) : g.in(0);
    g.Set(0, g.Add(T{*forward}, {saved, g.dout(0)}));
  });
}

}  // namespace oarlock::internal
