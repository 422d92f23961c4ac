// Declares the gradient check behind OpTest::CheckGradient.

#ifndef OARLOCK_TESTS_HARNESS_GRADIENT_H_
#define OARLOCK_TESTS_HARNESS_GRADIENT_H_

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/harness/record.h"

namespace oarlock::test::internal {

// The Gradients op for one case of a record, which covers every float input and output.
struct GradientCall {
  GradientCall(const Record& record, const std::vector<Dims>& shapes, DType dtype,
               const Registry& registry);

  Gradients op;
  std::vector<TensorType> types;       // These are the types of the Gradients op's inputs.
  std::set<std::string> gradient_ops;  // These are the "_grad" ops that it is lowered to.
};

// Holds central differences of a record's reference. The upstream gradient is random, because a
// constant one makes many gradients zero.
class GradientCheck {
 public:
  GradientCheck(const Record& record, const GradientCall& call, Arrays inputs,
                std::mt19937& random);

  // Returns the op's inputs, followed by the upstream gradients.
  const Arrays& inputs() const { return inputs_; }
  // Describes where the gradients of the inputs `of` first depart from the central differences, or
  // returns "" if they agree.
  std::string Mismatch(const Dims& of, const std::vector<Tensor>& gradients) const;

 private:
  struct Sample {
    Dims index;
    double slope;
  };

  Arrays inputs_;
  std::map<int64_t, std::vector<Sample>> samples_;  // The keys are the indices of the inputs.
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_GRADIENT_H_
