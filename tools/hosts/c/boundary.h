// What every function of the C interface does on its way in and out.

#ifndef OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_
#define OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "oarlock/platform/error.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::c_api {

// Turns an exception into a status, and holds a fork off meanwhile.
oarlock_status Guard(FunctionRef<void()> body) noexcept;

template <class T>
T& Required(T* pointer, std::string_view name) {
  OARLOCK_ENFORCE(pointer != nullptr, "'", name, "' is NULL");
  return *pointer;
}

inline const char* Text(const char* text, std::string_view name) { return &Required(text, name); }

template <class T>
std::span<T> Array(T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : &Required(first, name), count};
}

// For a struct that carries its size. If it has grown, `first_size` is the size of its first
// version, and the later fields must not be read.
template <class T>
const T& Sized(const T* pointer, std::string_view name, size_t first_size = sizeof(T)) {
  const size_t size = Required(pointer, name).size;
  OARLOCK_ENFORCE(size == sizeof(T) || size == first_size, "the size of '", name, "' is ", size,
                  ", but version ", OARLOCK_API_VERSION, " of the library takes ", sizeof(T));
  return *pointer;
}

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_
