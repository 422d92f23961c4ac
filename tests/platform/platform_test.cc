#include <gflags/gflags.h>
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "oarlock/platform/flags.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using oarlock::internal::DefaultThreads;
using oarlock::internal::ThreadScope;

class Flags : public ::testing::Test {
 protected:
  ~Flags() override {
    for (const std::string& name : variables_) unsetenv(name.c_str());
  }
  static void Set(const char* name, const char* value) {
    gflags::SetCommandLineOption(name, value);
  }
  void Export(const std::string& name, const char* value) {
    setenv(variables_.emplace_back("FLAGS_" + name).c_str(), value, 1);
  }

 private:
  gflags::FlagSaver saver_;
  Strings variables_;
};

TEST_F(Flags, EachIsReadFromTheEnvironment) {
  Export("use_onednn", "0");
  Export("onednn_ops_on", "conv, relu6");
  Export("onednn_ops_off", "relu");
  Export("threads", "3");
  Export("max_isa", "AVX2");
  Export("plan_cache_capacity", "5");
  const Options options = OptionsFromFlags();
  EXPECT_FALSE(options.use_onednn);
  EXPECT_EQ(options.onednn_ops_on, (Strings{"conv", "relu6"}));
  EXPECT_EQ(options.onednn_ops_off, Strings{"relu"});
  EXPECT_EQ(options.threads, 3);
  EXPECT_EQ(options.max_isa, Isa::kAvx2);
  EXPECT_EQ(options.plan_cache_capacity, 5);
}

TEST_F(Flags, TheCommandLineBeatsTheEnvironmentUnderEitherName) {
  Export("use_onednn", "true");
  Export("threads", "3");
  Set("use_mkldnn", "false");
  Set("threads", "0");
  EXPECT_FALSE(OptionsFromFlags().use_onednn);
  EXPECT_EQ(OptionsFromFlags().threads, 0);
}

TEST_F(Flags, TheTwoNamesMustAgree) {
  Set("use_onednn", "true");
  Set("use_mkldnn", "false");
  EXPECT_TRUE(Throws(OptionsFromFlags, "disagree", ErrorCode::kInvalidOption));
}

TEST_F(Flags, ABadValueInTheEnvironmentIsNamed) {
  Export("threads", "many");
  EXPECT_TRUE(Throws(OptionsFromFlags, "FLAGS_threads is 'many'", ErrorCode::kInvalidOption));
}

TEST(ParallelTasks, HandsOutEachTaskOnceThoughAWorkerTakesNone) {
  const ThreadScope threads(3);
  for (const int count : {0, 2, 1000}) {
    std::vector<int> visits(count);
    oarlock::internal::ParallelTasks(count, [&](oarlock::internal::TaskQueue& queue, int worker) {
      for (int64_t task = 0; worker != 1 && queue.Next(task);) ++visits[task];
    });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
  }
}

TEST(ParallelFor, VisitsEachItemOnceOnEveryThread) {
  const ThreadScope threads(3);
  std::vector<int> visits(1000);
  std::atomic<int> workers = 0;
  ParallelFor(1000, 10, [&](int64_t begin, int64_t end, int worker) {
    workers |= 1 << worker;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
  EXPECT_EQ(workers, 0b111);
}

TEST(ParallelFor, CarriesAnErrorToTheCaller) {
  const ThreadScope threads(2);
  EXPECT_TRUE(Throws(
      [] {
        ParallelFor(2, 1, [](int64_t begin, int64_t) { OARLOCK_ENFORCE(begin == 0, "second"); });
      },
      "second"));
}

TEST(Threads, ARunLeavesTheHostsSettingAlone) {
  const ThreadScope threads(3);
  Single(Relu{}, {F32(Iota({4}))}).Run({.threads = 1});
  EXPECT_EQ(DefaultThreads(), 3);
}

TEST(Threads, ATeamThatFillsTheCpusSurvivesARest) {
  const int cpus = static_cast<int>(std::thread::hardware_concurrency());
  const ThreadScope threads(cpus);
  const auto team = [&] {
    std::vector<int64_t> ids(cpus);
    ParallelFor(cpus, 1, [&](int64_t, int64_t, int worker) { ids[worker] = syscall(SYS_gettid); });
    return ids;
  };
  const std::vector<int64_t> before = team();
  oarlock::internal::RestThreads(0);
  EXPECT_EQ(DefaultThreads(), cpus);
  EXPECT_EQ(team(), before);
}

TEST(Text, ANameCannotDriveATerminal) {
  EXPECT_EQ(oarlock::internal::Quoted("a\x1b[2J\n").find_first_of("\x1b\n"), std::string::npos);
}

}  // namespace
}  // namespace oarlock::test
