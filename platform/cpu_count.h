// How many CPUs the process may use.

#ifndef OARLOCK_PLATFORM_CPU_COUNT_H_
#define OARLOCK_PLATFORM_CPU_COUNT_H_

#include <filesystem>
#include <optional>

namespace oarlock::internal {

// The CPUs in the calling thread's affinity mask, or the CPU quota if that is less.
int AvailableCpus();

// The strictest CPU quota of the process's control group and of those above it, rounded up to whole
// CPUs. It reads cgroup v1 and v2. `root` is the folder that holds proc/ and sys/.
std::optional<int> CpuQuota(const std::filesystem::path& root);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_CPU_COUNT_H_
