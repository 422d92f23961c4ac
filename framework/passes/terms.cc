#include "oarlock/framework/passes/terms.h"

#include "oarlock/framework/ops/math/activation.h"

namespace oarlock::internal {

std::vector<double> ValuesOf(const Match& m, Value value) {
  return IsConstant(m, value) ? ToDoubles(*m.constant(value)) : std::vector<double>();
}

std::optional<double> ScalarOf(const Match& m, Value value) {
  const Tensor* constant = m.constant(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return LoadAsDouble(constant->dtype(), constant->raw());
}

Term OptionalActivation() {
  return Term::Optional(Term::Of(NamesIn<ActivationOps>()).As("activation"));
}

}  // namespace oarlock::internal
