#include "oarlock/tools/hosts/python/openmp.h"

#include <dlfcn.h>
#include <pthread.h>

namespace oarlock::python {
namespace {

// GOMP_parallel is what GCC makes of `omp parallel`. LLVM's and Intel's runtimes have it too.
struct Runtime {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_num)();
  int (*num_threads)();
  int (*in_parallel)();
  int (*pause_resource_all)(int kind);  // Null before OpenMP 5.
} omp;

bool FindRuntime(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return false;
  // The library's own calls go first to a runtime in the global scope, such as a preloaded one.
  void* scope = dlsym(RTLD_DEFAULT, "GOMP_parallel") != nullptr ? RTLD_DEFAULT : handle;
  const auto find = [&]<class T>(T*& function, const char* name) {
    function = reinterpret_cast<T*>(dlsym(scope, name));
    return function != nullptr;
  };
  if (!find(omp.parallel, "GOMP_parallel") || !find(omp.thread_num, "omp_get_thread_num") ||
      !find(omp.num_threads, "omp_get_num_threads") || !find(omp.in_parallel, "omp_in_parallel"))
    return false;
  // The child of a fork would wait for ever on workers that it does not have, so they end first.
  constexpr int kSoftPause = 1;
  if (find(omp.pause_resource_all, "omp_pause_resource_all"))
    pthread_atfork([] { omp.pause_resource_all(kSoftPause); }, nullptr, nullptr);
  return true;
}

struct Job {
  int32_t count;
  oarlock_task task;
  void* data;
};

// OpenMP may hand out a team of any size, whatever was asked for.
void RunShare(void* given) {
  const Job& job = *static_cast<const Job*>(given);
  const int team = omp.num_threads();
  for (int32_t i = omp.thread_num(); i < job.count; i += team) job.task(job.data, i);
}

void Run(void*, int32_t count, oarlock_task task, void* data) {
  Job job{count, task, data};
  // The host's own team size: libgomp ends and restarts threads when that changes. Within the
  // host's parallel region the cores are taken.
  omp.parallel(RunShare, &job, omp.in_parallel() != 0 ? 1 : 0, 0);
}

}  // namespace

std::optional<oarlock_thread_pool> OpenMpPool(const std::string& library) {
  static const bool found = FindRuntime(library);
  if (!found) return std::nullopt;
  return oarlock_thread_pool{.size = sizeof(oarlock_thread_pool), .run = Run};
}

}  // namespace oarlock::python
