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

// The choices that make up one case. A family of cases is a function that asks for them in turn.
class Choices {
 public:
  // One of the numbers below `count`.
  int64_t Below(int64_t count);
  // The same at random. That is not a choice, so it adds no cases.
  int64_t Turn(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool Either() { return Below(2) == 1; }
  template <class T>
  T OneOf(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

  // So many dims, each one of the sizes.
  Dims Shape(int rank, std::initializer_list<int64_t> sizes);
  // Random values in a dense layout with the axes in any order.
  Tensor Permuted(const Dims& dims);
  // Random values, row-major, channels-last or blocked.
  Tensor Image(const Dims& dims);
  // Random values in this layout. Axes of size 1 get any stride.
  Tensor In(const Dims& dims, const Layout& layout);
  // Random values in any of the harness's layouts, at random.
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

// Compares each call of the family with the native kernels in f64, and passes over those that are
// not valid. From AVX2 on, oneDNN must take each of `ops` in some call.
void Sweep(const std::vector<std::string_view>& ops, const std::function<Call(Choices&)>& family);

// The gradients of `inputs`, as a call.
Call GradientsOf(Call forward, const Dims& inputs, Choices& choices);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_SWEEP_SWEEP_H_
