#ifndef OARLOCK_TESTS_HARNESS_GRADIENT_H_
#define OARLOCK_TESTS_HARNESS_GRADIENT_H_

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/harness/op_test.h"

namespace oarlock::test::internal {

// A record's Gradients op, for every float input and output of one case.
struct GradientCall {
  GradientCall(const Record& record, const std::vector<Dims>& shapes, DType dtype,
               const Registry& registry);

  Gradients op;
  std::vector<TensorType> types;       // Of its inputs.
  std::set<std::string> gradient_ops;  // Those that it is made of whose names end in "_grad".
};

// Central differences of a record's reference. The upstream gradient is random: a constant one
// makes many gradients zero.
class GradientCheck {
 public:
  GradientCheck(const Record& record, const GradientCall& call, Arrays inputs,
                std::mt19937& random);

  // The op's inputs, then the upstream gradients.
  const Arrays& inputs() const { return inputs_; }
  // Says where the gradients of the inputs `of` first differ from the differences, or returns "".
  std::string Mismatch(const Dims& of, const std::vector<Tensor>& gradients) const;

 private:
  struct Sample {
    Dims index;
    double slope;
  };

  Arrays inputs_;
  std::map<int64_t, std::vector<Sample>> samples_;  // For each input.
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_GRADIENT_H_
