#include "oarlock/tools/hosts/c/op_library.h"

#include <dlfcn.h>

#include <filesystem>

#include "oarlock/tools/hosts/c/host_op.h"

namespace oarlock::c_api {

void LoadOpLibrary(const std::string& path, Registry& registry, LoadedLibraries& loaded) try {
  std::error_code error;
  OARLOCK_ENFORCE(std::filesystem::is_regular_file(path, error),
                  error ? error.message() : "it is not a file");
  // The loader would search the system's folders for a bare name. The library is never closed,
  // since any plan may call into it.
  void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  OARLOCK_ENFORCE(handle != nullptr, "it cannot be loaded: ", internal::Printable(dlerror()));
  if (loaded.contains(handle)) return;
  const auto entry = reinterpret_cast<decltype(&oarlock_op_library_entry)>(
      dlsym(handle, "oarlock_op_library_entry"));
  OARLOCK_ENFORCE(entry != nullptr, "it does not define oarlock_op_library_entry");
  const oarlock_op_library* library = entry();
  OARLOCK_ENFORCE(library != nullptr && library->api_version > 0,
                  "oarlock_op_library_entry must return a library with its api_version set");
  if (library->api_version > OARLOCK_API_VERSION) {
    Fail(ErrorCode::kUnsupported, "it was built for version ", library->api_version,
         " of Oarlock's C interface, and this is version ", OARLOCK_API_VERSION);
  }
  for (const auto* op = library->ops; op != nullptr && *op != nullptr; ++op)
    AddHostOp(registry, *op);
  for (const auto* kernel = library->kernels; kernel != nullptr && *kernel != nullptr; ++kernel)
    AddHostKernel(registry, *kernel);
  loaded.insert(handle);
} catch (const Error& error) {
  Fail(error.code(), "op library ", internal::Quoted(path), ": ", error.what());
}

}  // namespace oarlock::c_api
