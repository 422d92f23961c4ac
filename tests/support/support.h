// Helpers that the project's own suites share. Unlike tests/harness, they are not public.

#ifndef OARLOCK_TESTS_SUPPORT_SUPPORT_H_
#define OARLOCK_TESTS_SUPPORT_SUPPORT_H_

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tests/harness/compare.h"
#include "oarlock/tests/harness/layouts.h"
#include "oarlock/tests/harness/op_test.h"

namespace oarlock {

void PrintTo(const Dims& dims, std::ostream* out);

namespace test {

inline constexpr DataFormat kNHWC = DataFormat::kNHWC;
using Strings = std::vector<std::string>;

Array Full(const Dims& dims, double value);
// Returns an array of 0, 1, 2, ... in row-major order.
Array Iota(const Dims& dims);
// Returns seeded values in [-1, 1] that f32 holds exactly.
Array Random(const Dims& dims, uint32_t seed);

// These convert an array to a tensor, which is row-major unless a layout is given.
Tensor F32(const Array& array);
Tensor F32(const Array& array, const Layout& layout);

Tensor Typed(DType dtype, const Array& array);

// These say what oneDNN may use under the current ISA cap. Its brgemm kernels need AVX2.
bool HasAvx512();
bool HasBrgemm();
bool HasBf16();
bool HasVnni();

// Returns the same options with the tuned backend off.
Options Untuned(Options options = {});

// The second argument of Net::Gives, for a net none of whose ops oneDNN takes.
inline constexpr bool kNativeOnly = true;

// Builds a program together with the inputs to run it on.
class Net {
 public:
  Value In(const Tensor& tensor);
  Value In(const Array& array) { return In(F32(array)); }
  Value Const(const Tensor& tensor) { return program.Constant(tensor); }
  Value Const(const Array& array) { return Const(F32(array)); }
  Value operator()(const Op& op, std::vector<Value> operands);
  Net& Out(Value value);
  Value Quantized(Value x, DType dtype, Quantization q) {
    return Converted(Quantize{}, x, dtype, q);
  }
  Value Dequantized(Value x, DType dtype, Quantization q) {
    return Converted(Dequantize{}, x, dtype, q);
  }

  std::vector<Tensor> Run(const Options& options = {}) const;
  std::vector<StepInfo> Steps(const Options& options = {}) const;
  // Returns a string for each step, such as "onednn conv", "native pow" or "reorder".
  Strings Plan(const Options& options = {}) const;
  // Returns the ops of the steps that are not reorders.
  Strings Ops(const Options& options = {}) const;
  // Returns the one step that is not a reorder, and throws if there are more or none.
  StepInfo OnlyStep(const Options& options = {}) const;

  // Checks the outputs with oneDNN on and off, with and without the tuned kernels, and with and
  // without the passes, twice each. With oneDNN on and the tuned kernels off, some step other than
  // a reorder must use oneDNN, unless `native_only` says that none can. Below AVX2, oneDNN has no
  // matmul and few convolutions, so a net with one of those is excused too.
  ::testing::AssertionResult Gives(const Arrays& expected, bool native_only = false) const;

  Program program;
  std::vector<Tensor> inputs;
  std::shared_ptr<const Registry> registry = DefaultRegistry();

 private:
  Value Converted(const Op& op, Value x, DType dtype, Quantization q);
};

// Returns a net of one op.
Net Single(const Op& op, const std::vector<Tensor>& inputs);

// Succeeds if the tensor matches `expected` within Mismatch's default tolerance.
::testing::AssertionResult Holds(const Tensor& got, const Array& expected);

// Succeeds if `action` throws an Error with this code, and with `text` in its message.
::testing::AssertionResult Throws(const std::function<void()>& action, const std::string& text,
                                  ErrorCode code = ErrorCode::kInvalidArgument);

}  // namespace test
}  // namespace oarlock

#endif  // OARLOCK_TESTS_SUPPORT_SUPPORT_H_
