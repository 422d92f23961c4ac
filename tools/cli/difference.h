// Declares the comparison of tensors that `check` and `run --verify` share.

#ifndef OARLOCK_TOOLS_CLI_DIFFERENCE_H_
#define OARLOCK_TOOLS_CLI_DIFFERENCE_H_

#include <string>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::cli {

// A float may differ from the expected value by absolute + relative * |expected|. An integer may
// differ by `integer`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  int integer = 0;
};

// Returns the machine epsilon of f16 or bf16, which bounds the relative gap between two
// neighbouring values. Returns 0 for every other dtype.
constexpr double HalfEpsilon(DType dtype) {
  return dtype == DType::kBF16 ? 0x1p-7 : dtype == DType::kF16 ? 0x1p-10 : 0;
}

// Describes where two row-major tensors first differ, or returns "" if they agree. `source` says in
// the message where `expected` came from.
std::string Difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance,
                       std::string_view source);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_DIFFERENCE_H_
