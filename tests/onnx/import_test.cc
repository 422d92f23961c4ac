// Tests what only a host program can see of an imported model: the effect of its locale, the list
// of external files, and seeded random numbers over successive runs.

#include "oarlock/framework/onnx/import.h"

#include <gtest/gtest.h>

#include <array>
#include <clocale>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<float>;

std::string Text(const std::string& graph) {
  return R"(<ir_version: 8, opset_import: ["": 17]>)" + graph;
}

Program Import(const std::string& graph) {
  return oarlock::internal::ImportOnnxBytes(Text(graph), "", {});
}

Floats RunOn(const Session& session, int64_t size = 8) {
  return session.Run({F32(Full({size}, 0))})[0].ToVector<float>();
}

// Sets a locale whose decimal point is a comma. Few machines have one installed, so this writes
// glibc's file for it: a magic number, the count of items, their offsets, and the items.
class DecimalComma : public ::testing::Test {
 protected:
  void SetUp() override {
    const fs::path locales = fs::path(::testing::TempDir()) / "locales";
    fs::create_directories(locales / "comma");
    // The items are the decimal point, no thousands separator, no grouping, the first two again as
    // wide characters, and no name of a character set.
    const std::array<uint32_t, 14> words = {0x20031114, 6,   32, 36, 40,  44, 48,
                                            52,         ',', 0,  0,  ',', 0,  0};
    std::ofstream(locales / "comma/LC_NUMERIC", std::ios::binary)
        .write(reinterpret_cast<const char*>(words.data()), sizeof(words));
    setenv("LOCPATH", locales.c_str(), 1);
    ASSERT_NE(std::setlocale(LC_NUMERIC, "comma"), nullptr);
    ASSERT_EQ(std::strtod("1,5", nullptr), 1.5);
  }
  void TearDown() override {
    EXPECT_EQ(std::strtod("1,5", nullptr), 1.5) << "The host must have its own locale again.";
    std::setlocale(LC_NUMERIC, "C");
  }
};

// This test must come first, since ONNX's library parses its function bodies only on first use.
TEST_F(DecimalComma, ChangesNoOp) {
  const Session session(Import("g () => (float[4] y) <int64 n = {4}> { y = HannWindow(n) }"),
                        DefaultRegistry());
  EXPECT_TRUE(Holds(session.Run({})[0], {{4}, {0, 0.5, 1, 0.5}}));
}

TEST_F(DecimalComma, ChangesNoNumberOfATextModel) {
  const std::string graph = R"(g () => (float[2] y, double[1] d)
      <float[2] w = {-1.5, 0.25}, double[1] d = {2.5}> { y = LeakyRelu<alpha = 0.5>(w) })";
  const std::string path = ::testing::TempDir() + "/model.onnxtxt";
  std::ofstream(path) << Text(graph);
  for (const Program& program : {Import(graph), ImportOnnx(path)}) {
    const std::vector<Tensor> outputs = Session(program, DefaultRegistry()).Run({});
    EXPECT_EQ(outputs[0].ToVector<float>(), (Floats{-0.75, 0.25}));
    EXPECT_EQ(outputs[1].ToVector<double>(), std::vector{2.5});
  }
}

TEST(ExternalData, IsListedOnceByItsAbsolutePath) {
  const fs::path folder = fs::absolute(::testing::TempDir());
  for (const char* name : {"a.bin", "b.bin"}) std::ofstream(folder / name) << "1234";
  const std::string model = Text(R"(g () => (float[1] y) <float[1] u = ["location": "a.bin"],
      float[1] v = ["location": "a.bin"], float[1] w = ["location": "b.bin"]> { y = Sum(u, v, w) })");
  std::ofstream(folder / "external.onnxtxt") << model;
  oarlock::internal::ExternalFiles files;
  oarlock::internal::ImportOnnxFile(folder / "external.onnxtxt", {}, {}, &files);
  EXPECT_EQ(files, (std::set{folder / "a.bin", folder / "b.bin"}));
}

Program Seeded(const std::string& op = "RandomUniformLike") {
  return Import("g (float[N] x) => (float[N] y) { y = " + op + "<seed = 1.0>(x) }");
}

TEST(ASeed, StartsTheSameSequenceInEachSession) {
  for (const char* op : {"RandomUniformLike", "RandomNormalLike"}) {
    const Program program = Seeded(op);
    const Session first(program, DefaultRegistry());
    const Session second(program, DefaultRegistry(), {.passes_off = {"all"}});
    std::set<float> starts;
    // Each new shape has a new plan, which must not start the sequence again.
    for (const int64_t size : {8, 8, 8, 9, 10, 8, 9, 10, 8, 8}) {
      const Floats draw = RunOn(first, size);
      first.Explain({F32(Full({size}, 0))});
      EXPECT_EQ(draw, RunOn(second, size));
      starts.insert(draw[0]);
    }
    EXPECT_EQ(starts.size(), 10);
  }
}

TEST(ASeed, GivesEachDrawToOneOfTheThreadsThatShareASession) {
  const Session shared(Seeded(), DefaultRegistry());
  std::array<std::vector<Floats>, 4> drawn;
  {
    std::vector<std::jthread> threads;
    threads.reserve(drawn.size());
    for (std::vector<Floats>& own : drawn) {
      threads.emplace_back([&] {
        for (int i = 0; i < 50; ++i) own.push_back(RunOn(shared));
      });
    }
  }
  std::set<Floats> together;
  for (const std::vector<Floats>& own : drawn) together.insert(own.begin(), own.end());
  const Session alone(Seeded(), DefaultRegistry());
  std::set<Floats> in_turn;
  for (int i = 0; i < 200; ++i) in_turn.insert(RunOn(alone));
  EXPECT_EQ(together.size(), 200);
  EXPECT_EQ(together, in_turn);
}

// Both a branch and a program with gradients add their nodes again after a shape that depends on
// data. The random op must still draw only once.
TEST(ASeed, DrawsOnceInARunOfSeveralStages) {
  const std::string filter = R"(r = RandomUniformLike<seed = 1.0>(x) big = Greater(r, half)
      where = NonZero(big) sum = Add(x, r) kept = Gather(sum, where))";
  const std::string head =
      "g (float[N] x) => (float[] kept) <float half = {0.5}, bool yes = {1}> {";
  const Program branch = Import(
      "g (float[N] x) => (float[] y) <float half = {0.5}, bool yes = {1}> {"
      "y = If(yes) <then_branch = a () => (float[] kept) {" +
      filter + "}, else_branch = b () => (float[] e) { e = Identity(x) }> }");
  Program trained = Import(head + filter + "}");
  const Value loss = trained.Add(ReduceSum{}, {trained.Find("kept")});
  trained.Output("dx", AppendBackward(trained, loss, {trained.Find("x")})[0]);

  for (const Program& program : {branch, trained}) {
    const Session plain(Seeded(), DefaultRegistry());
    const Session staged(program, DefaultRegistry());
    for (int run = 0; run < 5; ++run) {
      Floats expected = RunOn(plain, 32);
      std::erase_if(expected, [](float r) { return r <= 0.5; });
      EXPECT_EQ(RunOn(staged, 32), expected);
    }
  }
}

}  // namespace
}  // namespace oarlock::test
