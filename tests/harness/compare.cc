// Implements the comparison of a result with its reference.

#include "oarlock/tests/harness/compare.h"

#include <algorithm>
#include <cmath>

namespace oarlock::test {
namespace {

double DefaultTolerance(DType dtype) {
  if (dtype == DType::kF32) return 1e-5;
  if (dtype == DType::kF64) return 1e-12;
  return dtype == DType::kF16 ? 1e-3 : 8e-3;
}

// Returns an exact result as the dtype would hold it: f32 rounds, and integers truncate and wrap.
// Other floats are left to the tolerance.
double Narrowed(DType dtype, double value) {
  if (dtype == DType::kF32) return static_cast<float>(value);
  if (IsFloat(dtype) || internal::IsStorageType(dtype)) return value;
  if (dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (SizeOf(dtype) == 8 && value >= 0x1p63) return value;
  const auto bits = static_cast<int64_t>(value);
  return internal::LoadAsDouble(dtype, &bits);
}

}  // namespace

std::string Mismatch(const Tensor& got, const Array& expected, double tolerance, double scale) {
  using internal::StrCat;
  if (got.dims() != expected.dims)
    return StrCat("the shape is ", got.dims(), ", not ", expected.dims);
  const DType dtype = got.dtype();
  if (tolerance < 0) tolerance = DefaultTolerance(dtype);
  double largest = scale;
  for (const double value : expected.values) {
    if (std::isfinite(Narrowed(dtype, value))) largest = std::max(largest, std::abs(value));
  }
  const Array actual = Array::Of(got);
  for (size_t i = 0; i < expected.values.size(); ++i) {
    const double want = Narrowed(dtype, expected.values[i]);
    const double have = actual.values[i];
    const bool close = IsFloat(dtype) && std::isfinite(want) &&
                       std::abs(have - want) <= tolerance * (std::abs(want) + largest / 5);
    if (have == want || close || (std::isnan(have) && std::isnan(want))) continue;
    Dims index = expected.dims;
    for (int axis = index.size() - 1; axis >= 0; i /= expected.dims[axis--])
      index[axis] = i % expected.dims[axis];
    return StrCat("at index ", index, " it is ", have, ", not ", want);
  }
  return "";
}

}  // namespace oarlock::test
