// Compares two tensors element by element.

#include "oarlock/tools/cli/difference.h"

#include <cmath>
#include <cstring>

namespace oarlock::cli {

std::string Difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance,
                       std::string_view source) {
  using internal::StrCat;
  if (got.desc().type() != expected.desc().type())
    return StrCat("it is ", got.desc().type(), " where ", source, " gives ",
                  expected.desc().type());
  const DType dtype = got.dtype();
  const int64_t size = SizeOf(dtype);
  Dims index = Dims::Filled(got.dims().size(), 0);
  for (int64_t i = 0, count = got.size(); i < count; ++i, internal::NextIndex(got.dims(), index)) {
    if (std::memcmp(got.raw() + i * size, expected.raw() + i * size, size) == 0) continue;
    const double a = internal::LoadAsDouble(dtype, got.raw() + i * size);
    const double b = internal::LoadAsDouble(dtype, expected.raw() + i * size);
    const bool close = !IsFloat(dtype) && !internal::IsStorageFloat(dtype)
                           ? tolerance.integer > 0 && std::abs(a - b) <= tolerance.integer
                       : std::isfinite(b) ? std::abs(a - b) <= tolerance.absolute +
                                                                   tolerance.relative * std::abs(b)
                                          : std::isnan(a) && std::isnan(b);
    if (!close) return StrCat("at ", index, " it gives ", a, " where ", source, " gives ", b);
  }
  return "";
}

}  // namespace oarlock::cli
