// Finds how many CPUs the process may use, which is the default number of threads.

#ifndef OARLOCK_PLATFORM_CPU_COUNT_H_
#define OARLOCK_PLATFORM_CPU_COUNT_H_

#include <filesystem>
#include <optional>

namespace oarlock::internal {

// Returns the number of CPUs in the calling thread's affinity mask, or the CPU quota if that is
// less.
int AvailableCpus();

// Returns the strictest CPU quota of the process's control group and its ancestors, rounded up to
// whole CPUs, or nothing if none is set. It supports cgroup v1 and v2. `root` is the folder that
// holds proc/ and sys/, so that tests can supply their own.
std::optional<int> CpuQuota(const std::filesystem::path& root);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_CPU_COUNT_H_
