// The parts of the extension module oarlock._core. _core.pyi declares and describes their methods.

#ifndef OARLOCK_TOOLS_HOSTS_PYTHON_BINDINGS_H_
#define OARLOCK_TOOLS_HOSTS_PYTHON_BINDINGS_H_

#include <vector>

#include "oarlock/tools/hosts/python/values.h"

namespace oarlock::python {

struct Context {
  Owned<oarlock_context> handle;
};

struct Program {
  Owned<oarlock_program> handle;
  std::vector<Array> borrowed;  // The constants that were not copied point into these.
};

void BindContext(nb::module_& m);
void BindProgram(nb::module_& m);
void BindRecycler(nb::module_& m);
void BindSession(nb::module_& m);

}  // namespace oarlock::python

#endif  // OARLOCK_TOOLS_HOSTS_PYTHON_BINDINGS_H_
