// Tests layouts, views and the reference reorder against literal offsets or brute force.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "oarlock/layout/broadcast.h"
#include "oarlock/layout/loops.h"
#include "oarlock/layout/views.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using namespace oarlock::internal;

Dims RandomDims(std::mt19937& random) {
  Dims dims;
  for (auto rank = random() % 6; rank > 0; --rank)
    dims.push_back(std::array{1, 1, 2, 3, 4, 17}[random() % 6]);
  return NumElements(dims) < 3000 ? dims : RandomDims(random);
}

std::vector<int64_t> OffsetsOf(const Geometry& geometry) {
  std::vector<int64_t> offsets;
  ForEachIndex(geometry.dims, [&](const Dims& i) { offsets.push_back(geometry.layout.Offset(i)); });
  return offsets;
}

TEST(Layout, PlacesElementsAsItsNameSays) {
  const Dims dims = {2, 17, 3, 5};
  const Dims index = {1, 16, 2, 3};
  EXPECT_EQ(Layout::RowMajor(dims).Offset(index), ((17 + 16) * 3 + 2) * 5 + 3);
  EXPECT_EQ(Layout::ChannelsLast(dims).Offset(index), ((3 + 2) * 5 + 3) * 17 + 16);
  EXPECT_EQ(Layout::Blocked(dims, 8).Offset(index), (((3 + 2) * 3 + 2) * 5 + 3) * 8);
  EXPECT_EQ(Layout::Blocked(dims, 16).Offset(index), (((2 + 1) * 3 + 2) * 5 + 3) * 16);
  EXPECT_EQ(LayoutName({dims, Layout::ChannelsLast(dims)}), "channels_last");
  EXPECT_EQ(LayoutName({dims, Layout::Blocked(dims, 16)}), "blocked16");
  EXPECT_EQ(LayoutName({{3, 5}, Layout({12, 2})}), "strided[12,2]");
}

TEST(Layout, IsEquivalentOnlyWhereEveryOffsetAgrees) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const Dims dims = RandomDims(random);
    for (const NamedLayout& a : LayoutsFor(dims)) {
      for (const NamedLayout& b : LayoutsFor(dims)) {
        const Geometry x{dims, a.layout};
        const Geometry y{dims, b.layout};
        // Padding is part of a tensor, so padded layouts can differ even where all offsets agree.
        if (IsPadded(x) || IsPadded(y)) continue;
        EXPECT_EQ(Equivalent(x, b.layout), OffsetsOf(x) == OffsetsOf(y))
            << ToString(dims) << a.name << b.name;
      }
    }
  }
}

TEST(Layout, CopiesBetweenEveryPair) {
  std::mt19937 random(2);
  for (int round = 0; round < 40; ++round) {
    const Array values = Iota(RandomDims(random));
    for (const NamedLayout& from : LayoutsFor(values.dims)) {
      for (const NamedLayout& to : LayoutsFor(values.dims)) {
        EXPECT_EQ(Array::Of(F32(values, from.layout).CopyTo(to.layout)).values, values.values)
            << ToString(values.dims) << from.name << to.name;
      }
    }
  }
}

TEST(Views, AReshapeReadsTheSameOffsetsInTheSameOrder) {
  std::mt19937 random(3);
  int found = 0;
  for (int round = 0; round < 300; ++round) {
    const Dims dims = RandomDims(random);
    Dims merged = {1};
    for (const int64_t dim : dims) {
      if (random() % 2 == 0) merged.push_back(1);
      merged[merged.size() - 1] *= dim;
    }
    for (const NamedLayout& layout : LayoutsFor(dims)) {
      const std::optional<Layout> view = ReshapeView({dims, layout.layout}, merged);
      ASSERT_TRUE(view || layout.name != "row_major");
      if (!view) continue;
      ++found;
      EXPECT_EQ(OffsetsOf({merged, *view}), OffsetsOf({dims, layout.layout}))
          << ToString(dims) << layout.name;
    }
  }
  EXPECT_GT(found, 600);
}

TEST(Broadcast, AlignsRanksByPaddlesAxis) {
  EXPECT_EQ(AlignRank({3}, 4), (Dims{1, 1, 1, 3}));
  EXPECT_EQ(AlignRank({3}, 4, 1), (Dims{1, 3, 1, 1}));
  EXPECT_EQ(AlignRank({3}, 4, -2), (Dims{1, 1, 3, 1}));
  EXPECT_EQ(AlignRank({2, 1}, 4, 0), (Dims{2, 1, 1, 1}));
  EXPECT_EQ(AlignRank({5, 1}, 4, 3), (Dims{1, 1, 1, 5}));
  EXPECT_TRUE(Throws([] { AlignRank({3, 4}, 4, 3); }, "axis"));
  EXPECT_TRUE(Throws([] { BroadcastDims({2, 3}, {2, 4}); }, "[2,4]"));
}

TEST(Broadcast, CompactsToAsFewLoopsAsThePatternHas) {
  const Dims dims = {8, 64, 56, 56};
  const Geometry channel{{1, 64, 1, 1}, Layout::RowMajor({1, 64, 1, 1})};
  EXPECT_EQ(PlanBroadcast({dims, Layout::RowMajor(dims)}, channel).loops.size(), 3);
  EXPECT_EQ(PlanBroadcast(channel, {dims, Layout::ChannelsLast(dims)}).loops.size(), 2);
}

TEST(Dims, RefusesWhatCannotBeHeld) {
  EXPECT_TRUE(
      Throws([] { Dims::Filled(kMaxRank, 1).push_back(1); }, "12", ErrorCode::kUnsupported));
  EXPECT_TRUE(Throws([] { NumElements({int64_t{1} << 40, int64_t{1} << 40}); }, "[1099511627776,"));
  EXPECT_TRUE(Throws([] { NumElements({2, -1}); }, "negative"));
  EXPECT_TRUE(Throws([] { NormalizeAxis(-4, 3); }, "-4"));
}

}  // namespace
}  // namespace oarlock::test
