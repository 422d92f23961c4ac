// Converts arrays and text between Python and the C interface.

#ifndef OARLOCK_TOOLS_HOSTS_PYTHON_VALUES_H_
#define OARLOCK_TOOLS_HOSTS_PYTHON_VALUES_H_

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::python {

namespace nb = nanobind;
using namespace handles;

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using Integers = std::vector<int64_t>;
// This holds DLPack's type code, the number of bits, and the shape.
using Type = std::tuple<uint8_t, uint8_t, Integers>;

inline DLTensor ViewOf(const Array& array) {
  const auto [code, bits, lanes] = array.dtype();
  return {const_cast<void*>(array.data()),         {kDLCPU, 0},
          static_cast<int32_t>(array.ndim()),      {code, bits, lanes},
          const_cast<int64_t*>(array.shape_ptr()), const_cast<int64_t*>(array.stride_ptr())};
}

// None becomes a DLTensor that is all zero, which selects the input's default value.
inline std::vector<DLTensor> ViewsOf(const std::vector<std::optional<Array>>& arrays) {
  std::vector<DLTensor> views;
  views.reserve(arrays.size());
  for (const std::optional<Array>& array : arrays)
    views.push_back(array ? ViewOf(*array) : DLTensor());
  return views;
}

// The tensors have no data, and point into `types`.
inline std::vector<DLTensor> Placeholders(std::vector<Type>& types) {
  std::vector<DLTensor> tensors;
  tensors.reserve(types.size());
  for (auto& [code, bits, shape] : types)
    tensors.push_back({.device = {kDLCPU, 0},
                       .ndim = static_cast<int32_t>(shape.size()),
                       .dtype = {code, bits, 1},
                       .shape = shape.data()});
  return tensors;
}

// Decodes text from a model, which need not be valid UTF-8. `errors` is as for bytes.decode.
inline nb::object TextOf(std::string_view text, const char* errors = "backslashreplace") {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), errors);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

// Returns a numpy array that owns the result, or None if that is null. For a dtype that numpy
// itself lacks, it returns a tuple: the elements as unsigned integers, and DLPack's code and bits.
inline nb::object ArrayOf(Result result) {
  if (result == nullptr) return nb::none();
  const DLTensor t = result->dl_tensor;
  const nb::capsule owner(result.release(), [](void* held) noexcept {
    Destroy()(static_cast<DLManagedTensorVersioned*>(held));
  });
  const std::vector<size_t> shape(t.shape, t.shape + t.ndim);
  const auto array = [&](uint8_t code, uint8_t bits) {
    return nb::cast(nb::ndarray<nb::numpy>(t.data, shape.size(), shape.data(), owner, t.strides,
                                           {code, bits, 1}));
  };
  const auto [code, bits, lanes] = t.dtype;
  if (bits >= 8 && (code <= kDLFloat || code == kDLBool)) return array(code, bits);
  return nb::make_tuple(array(kDLUInt, std::max<uint8_t>(bits, 8)), code, bits);
}

}  // namespace oarlock::python

#endif  // OARLOCK_TOOLS_HOSTS_PYTHON_VALUES_H_
