// Tests how flags are read from the command line and the environment, and how names are printed.

#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "oarlock/platform/flags.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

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

TEST(Text, ANameCannotDriveATerminal) {
  EXPECT_EQ(oarlock::internal::Quoted("a\x1b[2J\n").find_first_of("\x1b\n"), std::string::npos);
}

}  // namespace
}  // namespace oarlock::test
