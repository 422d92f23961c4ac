// A record of the test harness, and what running one gives. Nothing here depends on GoogleTest.

#ifndef OARLOCK_TESTS_HARNESS_RECORD_H_
#define OARLOCK_TESTS_HARNESS_RECORD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/tests/harness/array.h"

namespace oarlock::test::internal {

// Holds what the setters of OpTest have been given.
struct Record {
  Op op;
  int num_fields = 0;  // The op's struct has at least so many fields.
  std::vector<std::vector<Dims>> cases;
  std::function<Arrays(const Arrays&)> reference;
  std::map<int, std::pair<double, double>> ranges;
  std::map<int, DType> dtypes;
  std::function<void(Arrays&)> adjust;
  double tolerance = -1;
  bool check_gradient = false;
  std::vector<std::string> may_decline;
  std::string kernel;
  std::vector<std::string> gradient_may_decline;

  DType DTypeOfInput(int input, DType otherwise) const {
    return dtypes.contains(input) ? dtypes.at(input) : otherwise;
  }
};

// Says how records run, and narrows a run. An empty field narrows nothing.
struct Settings {
  Options options;
  std::vector<std::string> layouts;  // This has one layout for all inputs, or one for each.
  std::string backend;
  int only_case = -1;
  uint32_t seed = 1;
};

struct Failure {
  std::string message;
  Settings rerun;  // With these, only what failed runs.
};

struct Outcome {
  std::vector<Failure> failures;
  std::vector<std::string> skipped;  // Each says which kernel was not tested, and why.
  bool tested_any = false;
};

// This converts to the type of any field that holds something.
struct AnyField {
  template <class T>
    requires(!std::is_empty_v<T>)
  operator T() const;
};

// Counts an aggregate's fields, by how many initialisers it takes. It may count too few.
template <class T, class... Fields>
constexpr int CountFields() {
  if constexpr (std::is_aggregate_v<T> && requires { T{Fields{}..., AnyField{}}; }) {
    return CountFields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_RECORD_H_
