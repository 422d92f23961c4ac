#ifndef OARLOCK_TESTS_HARNESS_GRADIENT_H_
#define OARLOCK_TESTS_HARNESS_GRADIENT_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/tests/harness/op_test.h"

namespace oarlock::test::internal {

// An op's gradient as a program, and central differences of its reference to hold that against.
// The upstream gradient is random: a constant one makes many gradients zero.
class GradientCheck {
 public:
  GradientCheck(const Record& record, Arrays inputs, std::mt19937& random);

  const Program& program() const { return program_; }
  // The op's inputs, then the upstream gradients.
  const Arrays& inputs() const { return inputs_; }

  // Says where the program's outputs first differ from the differences, or returns "".
  std::string Mismatch(const std::vector<Tensor>& gradients) const;

 private:
  struct Sample {
    Dims index;
    double slope;
  };
  struct Expected {
    int input;
    std::vector<Sample> samples;
  };

  Program program_;
  Arrays inputs_;
  std::vector<Expected> expected_;  // For each output of the program.
};

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_GRADIENT_H_
