#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {

std::vector<double> ValuesOf(const Match& m, Value value) {
  return IsConstant(m, value) ? ToDoubles(*m.constant(value)) : std::vector<double>();
}

std::optional<double> ScalarOf(const Match& m, Value value) {
  const Tensor* constant = m.constant(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return LoadAsDouble(constant->dtype(), constant->raw());
}

}  // namespace oarlock::internal
