// Tests how a Tensor borrows memory, and how it guards against misuse.

#include <gtest/gtest.h>

#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

TEST(Tensor, BorrowsTheCallersMemoryUnderAnyStrides) {
  std::vector<float> memory = {0, 1, 2, 3, 4, 5};
  const Tensor backwards = Tensor::Borrow(&memory[2], DType::kF32, {3, 2}, Layout({-1, 3}));
  EXPECT_EQ(backwards.ToVector<float>(), (std::vector<float>{2, 5, 1, 4, 0, 3}));
  memory[0] = -7;
  const Tensor repeated = Tensor::Borrow(memory.data(), DType::kF32, {2, 2}, Layout({0, 1}));
  EXPECT_TRUE(Single(Abs{}, {repeated}).Gives({{{2, 2}, {7, 1, 7, 1}}}));
}

TEST(Tensor, CannotBeMisreadAsPlainData) {
  const Dims dims = {1, 2, 3};
  const Tensor tensor = F32(Iota(dims), Layout::ChannelsLast(dims));
  EXPECT_TRUE(Throws([&] { tensor.data<float>(); }, "not row-major"));
  EXPECT_TRUE(Throws([&] { tensor.ToRowMajor().data<int32_t>(); }, "as i32"));
  EXPECT_TRUE(Throws([&] { tensor.AsConstant().mutable_raw(); }, "constant"));
}

TEST(Tensor, RefusesBadMemory) {
  std::vector<float> memory(4);
  EXPECT_TRUE(Throws([] { Tensor::Borrow(nullptr, DType::kF32, {1}); }, "null"));
  EXPECT_TRUE(
      Throws([&] { Tensor::Borrow(reinterpret_cast<char*>(memory.data()) + 1, DType::kF32, {1}); },
             "aligned"));
  EXPECT_TRUE(
      Throws([&] { Tensor::Borrow(memory.data(), DType::kF32, {2, 2}, Layout({1})); }, "[2,2]"));
  EXPECT_EQ(Tensor::Borrow(nullptr, DType::kF32, {0, 3}).size(), 0);
}

}  // namespace
}  // namespace oarlock::test
