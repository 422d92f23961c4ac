// Loads op libraries, for the C interface and for the command.

#ifndef OARLOCK_TOOLS_HOSTS_C_OP_LIBRARY_H_
#define OARLOCK_TOOLS_HOSTS_C_OP_LIBRARY_H_

#include <set>
#include <string>

#include "oarlock/framework/core/registry.h"

namespace oarlock::c_api {

// These are the libraries whose ops a registry has.
using LoadedLibraries = std::set<void*>;

// Adds the ops and kernels of the shared object at `path`, unless it is among `loaded`. After an
// error the registry may have some of them.
void LoadOpLibrary(const std::string& path, Registry& registry, LoadedLibraries& loaded);

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_OP_LIBRARY_H_
