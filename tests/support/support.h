// What the project's own suites share.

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
// 0, 1, 2, ... in logical order.
Array Iota(const Dims& dims);
// In [-1, 1], and exact in f32.
Array Random(const Dims& dims, uint32_t seed);

// Row-major by default.
Tensor F32(const Array& array);
Tensor F32(const Array& array, const Layout& layout);

Tensor Typed(DType dtype, const Array& array);

// What oneDNN may use under the cap in force. Its brgemm kernels need AVX2.
bool HasAvx512();
bool HasBrgemm();
bool HasBf16();
bool HasVnni();

// The same options, with the tuned kernels off.
Options Untuned(Options options = {});

// The second argument of Net::Gives, for a net none of whose ops oneDNN takes.
inline constexpr bool kNativeOnly = true;

// A program together with its inputs.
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
  // "onednn conv", "native pow", "reorder".
  Strings Plan(const Options& options = {}) const;
  // The ops of the steps that are not reorders.
  Strings Ops(const Options& options = {}) const;
  // Throws unless exactly one step is not a reorder.
  StepInfo OnlyStep(const Options& options = {}) const;

  // Runs with oneDNN on and off, tuned and not, fused and not, twice each. With it on and untuned,
  // a step other than a reorder must use it, unless `native_only` says that none can. Below
  // AVX2 it has no matmul and few convolutions, so a net with one of those is excused.
  ::testing::AssertionResult Gives(const Arrays& expected, bool native_only = false) const;

  Program program;
  std::vector<Tensor> inputs;
  std::shared_ptr<const Registry> registry = DefaultRegistry();

 private:
  Value Converted(const Op& op, Value x, DType dtype, Quantization q);
};

// A net of one op.
Net Single(const Op& op, const std::vector<Tensor>& inputs);

::testing::AssertionResult Holds(const Tensor& got, const Array& expected);

// Whether `action` throws an Error with this code, and with `text` in its message.
::testing::AssertionResult Throws(const std::function<void()>& action, const std::string& text,
                                  ErrorCode code = ErrorCode::kInvalidArgument);

}  // namespace test
}  // namespace oarlock

#endif  // OARLOCK_TESTS_SUPPORT_SUPPORT_H_
