// Runs Oarlock's tasks on a host's OpenMP runtime, which it finds with dlsym instead of linking
// one.

#include "oarlock/tools/hosts/python/openmp.h"

#include <dlfcn.h>
#include <pthread.h>

namespace oarlock::python {
namespace {

// The runtime's entry points. GCC compiles `omp parallel` to a call of GOMP_parallel, which LLVM's
// and Intel's runtimes export too.
struct Runtime {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_num)();
  int (*num_threads)();
  int (*max_threads)();
  int (*in_parallel)();
  int (*pause_resource_all)(int kind);  // This is null before OpenMP 5.
} omp;

// Fills `omp` from the runtime that `library` uses, and returns whether there is one.
bool FindRuntime(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return false;
  // The loader prefers a runtime in the global scope, such as a preloaded one, to the library's
  // own.
  void* scope = dlsym(RTLD_DEFAULT, "GOMP_parallel") != nullptr ? RTLD_DEFAULT : handle;
  const auto find = [&]<class T>(T*& function, const char* name) {
    function = reinterpret_cast<T*>(dlsym(scope, name));
    return function != nullptr;
  };
  if (!find(omp.parallel, "GOMP_parallel") || !find(omp.thread_num, "omp_get_thread_num") ||
      !find(omp.num_threads, "omp_get_num_threads") ||
      !find(omp.max_threads, "omp_get_max_threads") || !find(omp.in_parallel, "omp_in_parallel"))
    return false;
  // The child of a fork would wait for ever on workers that it does not have, so the runtime is
  // told to end its workers before each fork.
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

// Runs one thread's share of the tasks. OpenMP may provide a team of any size.
void RunShare(void* given) {
  const Job& job = *static_cast<const Job*>(given);
  const int team = omp.num_threads();
  for (int32_t i = omp.thread_num(); i < job.count; i += team) job.task(job.data, i);
}

void Run(void*, int32_t count, oarlock_task task, void* data) {
  Job job{count, task, data};
  // A count of 0 keeps the host's team size, since libgomp ends and restarts threads when the size
  // changes. Inside the host's parallel region the cores are already busy, so one thread is used.
  omp.parallel(RunShare, &job, omp.in_parallel() != 0 ? 1 : 0, 0);
}

}  // namespace

std::optional<oarlock_thread_pool> OpenMpPool(const std::string& library) {
  static const bool found = FindRuntime(library);
  if (!found) return std::nullopt;
  return oarlock_thread_pool{.size = sizeof(oarlock_thread_pool), .run = Run};
}

int OpenMpThreads() { return omp.max_threads(); }

}  // namespace oarlock::python
