#ifndef OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_
#define OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_

#include <optional>
#include <string>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::python {

// A pool on the calling thread's OpenMP team, in the runtime that the loaded `library` links. Unset
// if it links none. The first library that is asked about decides for the process.
std::optional<oarlock_thread_pool> OpenMpPool(const std::string& library);

}  // namespace oarlock::python

#endif  // OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_
