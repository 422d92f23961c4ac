// Tests how the CPU quota is read, on mock copies of /proc and /sys.
#include "oarlock/platform/cpu_count.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

namespace oarlock::test {
namespace {

std::optional<int> QuotaWith(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = std::filesystem::path(::testing::TempDir()) / "cgroups";
  std::filesystem::remove_all(root);
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  return oarlock::internal::CpuQuota(root);
}

constexpr char kV2Mount[] = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw";

TEST(CpuQuota, OfAContainerIsRoundedUp) {
  const auto quota = [](const char* limit) {
    return QuotaWith({{"proc/self/mountinfo", kV2Mount},
                      {"proc/self/cgroup", "0::/"},
                      {"sys/fs/cgroup/cpu.max", limit}});
  };
  EXPECT_EQ(quota("250000 100000"), 3);
  EXPECT_EQ(quota("10000 100000"), 1);
  EXPECT_EQ(quota("max 100000"), std::nullopt);
}

TEST(CpuQuota, IsTheStrictestOfTheGroupAndThoseAboveIt) {
  EXPECT_EQ(QuotaWith({{"proc/self/mountinfo", kV2Mount},
                       {"proc/self/cgroup", "0::/pods/a/job"},
                       {"sys/fs/cgroup/pods/cpu.max", "800000 100000"},
                       {"sys/fs/cgroup/pods/a/cpu.max", "400000 100000"},
                       {"sys/fs/cgroup/pods/a/job/cpu.max", "max 100000"},
                       {"sys/fs/cgroup/pods/b/cpu.max", "100000 100000"}}),
            4);
}

TEST(CpuQuota, IsReadFromVersionOne) {
  const auto quota = [](const char* limit) {
    return QuotaWith({{"proc/self/mountinfo",
                       "40 35 0:33 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                       "41 35 0:34 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:11 - cgroup "
                       "cgroup rw,cpu,cpuacct"},
                      {"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/"},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", limit},
                      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(quota("150000"), 2);
  EXPECT_EQ(quota("-1"), std::nullopt);
}

TEST(CpuQuota, IsAbsentWithoutControlGroups) { EXPECT_EQ(QuotaWith({}), std::nullopt); }

}  // namespace
}  // namespace oarlock::test
