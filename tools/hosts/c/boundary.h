// Declares the argument checks and the error handling that the functions of the C interface share.

#ifndef OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_
#define OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

#include "oarlock/platform/error.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::c_api {

// Runs `body`, and turns any exception into a status and a message for oarlock_last_error. A fork()
// on another thread waits until it returns.
oarlock_status Guard(FunctionRef<void()> body) noexcept;

// Calls a host's function from a place where Oarlock holds no lock. Other threads may fork
// meanwhile, since the function may wait for one of them, as Python's does for the GIL.
bool AskHost(int32_t (*question)(void*), void* user);

// These three throw if the caller's pointer is NULL, with `name` in the message. An empty array may
// be NULL.
template <class T>
T& Required(T* pointer, std::string_view name) {
  OARLOCK_ENFORCE(pointer != nullptr, "'", name, "' is NULL");
  return *pointer;
}

inline const char* RequiredString(const char* text, std::string_view name) {
  return &Required(text, name);
}

template <class T>
std::span<T> RequiredSpan(T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : &Required(first, name), count};
}

// Checks the `size` field of a caller's struct. If the struct has grown, `first_size` is the size
// of its first version, which is accepted too; the fields added since must then not be read.
template <class T>
const T& SizeChecked(const T* pointer, std::string_view name, size_t first_size = sizeof(T)) {
  const size_t size = Required(pointer, name).size;
  OARLOCK_ENFORCE(size == sizeof(T) || size == first_size, "the size of '", name, "' is ", size,
                  ", but version ", OARLOCK_API_VERSION, " of the library takes ", sizeof(T));
  return *pointer;
}

// Copies a struct that has grown. The fields that the caller's version lacks are zero.
template <class T>
T Upgraded(const T* pointer, std::string_view name, size_t first_size) {
  T copy{};
  std::memcpy(&copy, &SizeChecked(pointer, name, first_size), pointer->size);
  return copy;
}

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_BOUNDARY_H_
