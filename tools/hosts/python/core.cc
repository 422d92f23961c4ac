// Defines the extension module oarlock._core, and turns its errors into exceptions of Python.

#include <exception>
#include <new>

#include "oarlock/tools/hosts/python/bindings.h"

namespace oarlock::python {
namespace {

// Sets the Python exception from oarlock._errors that matches the status.
void Raise(oarlock_status status, const char* message) {
  const char* kind = status == OARLOCK_UNSUPPORTED     ? "Unsupported"
                     : status == OARLOCK_OUT_OF_MEMORY ? "OutOfMemory"
                     : status == OARLOCK_CANCELLED     ? "Cancelled"
                     : status == OARLOCK_INTERNAL      ? "Error"
                                                       : "InvalidArgument";
  const nb::object type = nb::module_::import_("oarlock._errors").attr(kind);
  PyErr_SetObject(type.ptr(), TextOf(message).ptr());
}

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    Raise(failure.status, failure.what());
  } catch (const std::bad_alloc&) {
    Raise(OARLOCK_OUT_OF_MEMORY, "out of memory");
  }
}

}  // namespace

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  // Caches and daemon threads may hold sessions until the process exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(Translate);
  BindContext(m);
  BindProgram(m);
  BindRecycler(m);
  BindSession(m);
}

}  // namespace oarlock::python
