// Declares the thread pool with which Oarlock shares the OpenMP threads of PyTorch or Paddle.

#ifndef OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_
#define OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_

#include <optional>
#include <string>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::python {

// Returns a pool that runs on the calling thread's OpenMP team, in the runtime that the loaded
// `library` links. Returns nothing if it links none. The first call decides for the whole process.
std::optional<oarlock_thread_pool> OpenMpPool(const std::string& library);

// Returns the size of the calling thread's next team. OpenMpPool must have found a runtime.
int OpenMpThreads();

}  // namespace oarlock::python

#endif  // OARLOCK_TOOLS_HOSTS_PYTHON_OPENMP_H_
