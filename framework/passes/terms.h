// Terms and tests that the built-in patterns share.
#ifndef OARLOCK_FRAMEWORK_PASSES_TERMS_H_
#define OARLOCK_FRAMEWORK_PASSES_TERMS_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/pattern.h"

namespace oarlock::internal {

// Activations and norms are rebuilt first, and then constants are folded into weights. Fusion comes
// after both.
inline constexpr int kRebuildPriority = 2000;
inline constexpr int kFoldPriority = 1000;

inline bool IsConstant(const Match& m, Value value) { return m.constant(value) != nullptr; }

// Returns the elements of a constant in logical order, and none for any other value.
std::vector<double> ValuesOf(const Match& m, Value value);

// Returns the value of a constant that has one element.
std::optional<double> ScalarOf(const Match& m, Value value);

// Matches an activation if one follows, as "activation".
Term OptionalActivation();

// Returns the names of a family of ops.
template <class Family>
std::vector<std::string> NamesIn() {
  std::vector<std::string> names;
  Family::ForEach([&]<class T>() { names.emplace_back(T::kName); });
  return names;
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_TERMS_H_
