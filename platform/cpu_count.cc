// Reads the CPU affinity mask and the cgroup CPU quota from Linux.

#include "oarlock/platform/cpu_count.h"

#include <absl/strings/str_split.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/text.h"

namespace oarlock::internal {
namespace {

using std::filesystem::path;

bool ListsCpu(std::string_view controllers) {
  return std::ranges::count(SplitText(controllers, ','), "cpu") > 0;
}

// Returns the process's group in the v2 hierarchy, or in the v1 hierarchy that controls the CPU.
// Each line of the file is "id:controllers:group", with no controllers for v2.
path GroupOf(const path& root, bool v2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (v2 ? fields[1].empty() : ListsCpu(fields[1]))) return fields[2];
  }
  return "/";
}

// Returns the quota of one group in whole CPUs, or nothing if it has no limit. Such a group has the
// quota -1 in v1, and "max" in v2, which is read as 0.
std::optional<int> QuotaIn(const path& folder, bool v2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>(CeilDiv(quota, period), INT32_MAX);
}

}  // namespace

std::optional<int> CpuQuota(const path& root) {
  std::optional<int> strictest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // Each line is "id parent device group mount-point options... - type source type-options".
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = SplitText(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool v2 = dash[1] == "cgroup2";
    if (!v2 && (dash[1] != "cgroup" || !ListsCpu(dash[3]))) continue;

    // Visit each group from the mount's root down to the process's own. In a container, that root
    // (fields[3]) is the container's group rather than the top of the hierarchy.
    path folder = root / path(fields[4]).relative_path();
    for (const path& part : "." / GroupOf(root, v2).lexically_relative(fields[3])) {
      if (part == "..") break;
      folder /= part;
      const std::optional<int> quota = QuotaIn(folder, v2);
      if (quota && (!strictest || quota < strictest)) strictest = quota;
    }
  }
  return strictest;
}

int AvailableCpus() {
  static const std::optional<int> quota = CpuQuota("/");
  std::array<cpu_set_t, 8> mask{};  // Linux supports up to 8,192 CPUs.
  sched_getaffinity(0, sizeof(mask), mask.data());
  const int cpus = std::max(1, CPU_COUNT_S(sizeof(mask), mask.data()));
  return std::min(cpus, quota.value_or(cpus));
}

}  // namespace oarlock::internal
