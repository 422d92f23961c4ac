#ifndef OARLOCK_TOOLS_CLI_DIFFERENCE_H_
#define OARLOCK_TOOLS_CLI_DIFFERENCE_H_

#include <string>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::cli {

// A value may be off by absolute + relative * |expected|. For integers only `whole` counts.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  int whole = 0;
};

// The most by which two neighbouring 16-bit floats differ, relative to either. Else 0.
constexpr double LastPlace(DType dtype) {
  return dtype == DType::kBF16 ? 0x1p-7 : dtype == DType::kF16 ? 0x1p-10 : 0;
}

// Says where two row-major tensors first differ, or returns "". `source` names the expected one.
std::string Difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance,
                       std::string_view source);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_DIFFERENCE_H_
