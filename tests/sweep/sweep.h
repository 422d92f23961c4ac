// Runs oneDNN's handlers over cross products of small shapes, axis orders and strides, on guarded
// memory and with oneDNN's primitive cache off.

#ifndef OARLOCK_TESTS_SWEEP_SWEEP_H_
#define OARLOCK_TESTS_SWEEP_SWEEP_H_

#include <functional>
#include <initializer_list>
#include <random>
#include <string_view>
#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {

// The choices that make up one case. A family of cases is a function that asks for its choices one
// after another, so calling it repeatedly can enumerate every combination.
class Choices {
 public:
  // Chooses a number below `count`.
  int64_t Below(int64_t count);
  // Returns a random number below `count`. This is not a choice, so it does not multiply the cases.
  int64_t Turn(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool Either() { return Below(2) == 1; }
  template <class T>
  T OneOf(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

  // Chooses `rank` dims, each from `sizes`.
  Dims Shape(int rank, std::initializer_list<int64_t> sizes);
  // Returns random values in a dense layout, and chooses the order of its axes.
  Tensor Permuted(const Dims& dims);
  // Returns random values, and chooses a row-major, channels-last or blocked layout.
  Tensor Image(const Dims& dims);
  // Returns random values in the given layout. Axes of size 1 get an arbitrary stride.
  Tensor In(const Dims& dims, const Layout& layout);
  // Returns random values in one of the harness's layouts, which is random and not a choice.
  Tensor Anyhow(const Dims& dims);

  // Moves on to the next case of the whole cross product. Returns false after the last.
  bool Advance();
  // Makes the next case a random one.
  void Draw();

 private:
  struct Choice {
    int64_t taken;
    int64_t count;
  };
  std::vector<Choice> path_;
  size_t next_ = 0;
  bool drawing_ = false;
  std::mt19937 random_{1};
};

struct Call {
  Op op;
  std::vector<Tensor> inputs;
};

// Compares each call of the family with the native kernels in f64, and skips those that are not
// valid. From AVX2 on, oneDNN must run each of `ops` in at least one call.
void Sweep(const std::vector<std::string_view>& ops, const std::function<Call(Choices&)>& family);

// Returns the call that computes the gradients of `forward` with respect to `inputs`.
Call GradientsOf(Call forward, const Dims& inputs, Choices& choices);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_SWEEP_SWEEP_H_
