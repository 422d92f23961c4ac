// Terms and tests that the built-in patterns share.
#ifndef OARLOCK_FRAMEWORK_PASSES_TERMS_H_
#define OARLOCK_FRAMEWORK_PASSES_TERMS_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/pattern.h"

namespace oarlock::internal {

// The priorities of the built-in patterns.
inline constexpr int kRebuildPriority = 2000;
inline constexpr int kFoldPriority = 1000;

inline bool IsConstant(const Match& m, Value value) { return m.constant(value) != nullptr; }

// The elements of a constant in logical order, or nothing.
std::vector<double> ValuesOf(const Match& m, Value value);

// The value of a constant with one element.
std::optional<double> ScalarOf(const Match& m, Value value);

template <class Family>
std::vector<std::string> NamesIn() {
  std::vector<std::string> names;
  Family::ForEach([&]<class T>() { names.emplace_back(T::kName); });
  return names;
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_TERMS_H_
