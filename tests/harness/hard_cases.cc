// Generates the hard variations of a case: special values, and axes of size 1.

#include "oarlock/tests/harness/hard_cases.h"

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "oarlock/tests/harness/layouts.h"

namespace oarlock::test::internal {
namespace {

using oarlock::internal::StrCat;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Only so many inputs are varied. An op with more, such as a long concat, treats the rest alike.
constexpr int kMaxVariedInputs = 6;

// A change to one input's values. HardCase explains the two flags.
struct Variation {
  std::string_view name;
  void (*change)(std::vector<double>& values);
  bool cancels = false;
  bool drifts = false;
};

// The first element lies on the border of every axis, and the last in the tail of a vector loop.
const auto kVariations = std::to_array<Variation>({
    {"a NaN first", [](auto& v) { v.front() = std::numeric_limits<double>::quiet_NaN(); }, true},
    {"a NaN last", [](auto& v) { v.back() = std::numeric_limits<double>::quiet_NaN(); }, true},
    {"an infinity", [](auto& v) { v.front() = kInfinity; }, true},
    {"a negative infinity", [](auto& v) { v[v.size() / 2] = -kInfinity; }, true},
    {"only negative infinities", [](auto& v) { std::ranges::fill(v, -kInfinity); }, true},
    {"a huge value", [](auto& v) { v[v.size() / 2] = 1e30; }, true},
    {"tiny values",
     [](auto& v) {
       for (double& value : v) value *= 1e-20;
     }},
    {"denormal values",
     [](auto& v) {
       for (double& value : v) value *= 1e-39;
     }},
    {"constant values", [](auto& v) { std::ranges::fill(v, double{v.front()}); }, true, true},
});

// Returns the arrays with `axis` of `input` cut to its first index. With `all`, the other inputs'
// axes of the same size are cut too, since the op may need them to agree.
Arrays Cut(Arrays arrays, int input, int axis, bool all) {
  const int64_t size = arrays[input].dims[axis];
  for (int i = 0; i < std::ssize(arrays); ++i) {
    Dims dims = arrays[i].dims;
    for (int a = 0; a < dims.size(); ++a) {
      if (dims[a] == size && (i == input ? a == axis : all)) dims[a] = 1;
    }
    if (dims != arrays[i].dims)
      arrays[i] = Array::Generate(dims, [&](const Dims& at) { return arrays[i](at); });
  }
  return arrays;
}

}  // namespace

std::vector<HardCase> SpecialValueCases(const Arrays& inputs,
                                        const std::vector<TensorType>& types) {
  const auto tensor = [&](int i, const Array& array) {
    return array.ToTensor(types[i].dtype, Layout::RowMajor(array.dims));
  };
  std::vector<Tensor> ordinary(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) ordinary[i] = tensor(i, inputs[i]);

  std::vector<HardCase> cases;
  for (int i = 0; i < std::min<int>(kMaxVariedInputs, std::ssize(inputs)); ++i) {
    if (!IsFloat(types[i].dtype) || inputs[i].values.empty()) continue;
    for (const auto& [name, change, cancels, drifts] : kVariations) {
      Array changed = inputs[i];
      change(changed.values);
      cases.push_back({StrCat(name, " in input ", i), ordinary, cancels, drifts});
      cases.back().inputs[i] = tensor(i, changed);
    }
  }
  return cases;
}

Layout WithUnitStrides(const Dims& dims, const Layout& layout, int64_t stride) {
  Dims strides = layout.strides();
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1 && axis != layout.block().axis) strides[axis] = stride;
  }
  return Layout(strides, layout.block());
}

std::vector<HardCase> UnitAxisCases(const Arrays& inputs, const std::vector<TensorType>& types) {
  constexpr std::array<int64_t, 4> kOddStrides = {1, 7, 0, -3};
  std::vector<HardCase> cases;
  std::set<std::string> seen;
  for (int input = 0; input < std::min<int>(2, std::ssize(inputs)); ++input) {
    for (int axis = 0; axis < inputs[input].dims.size(); ++axis) {
      for (const bool all : {false, true}) {
        if (inputs[input].values.empty()) continue;
        const Arrays cut = Cut(inputs, input, axis, all);
        std::string shapes;
        for (const Array& array : cut) shapes += ToString(array.dims);
        if (!seen.insert(shapes).second) continue;

        // Successive cases cycle through the layouts and the odd strides.
        HardCase hard{StrCat("axis ", axis, " of input ", input, " cut to size 1"), {}, true};
        for (size_t i = 0; i < cut.size(); ++i) {
          const std::vector<NamedLayout> layouts = LayoutsFor(cut[i].dims);
          const Layout odd =
              WithUnitStrides(cut[i].dims, layouts[(cases.size() + i) % layouts.size()].layout,
                              kOddStrides[cases.size() % kOddStrides.size()]);
          hard.inputs.push_back(cut[i].ToTensor(types[i].dtype, odd));
        }
        cases.push_back(std::move(hard));
      }
    }
  }
  return cases;
}

}  // namespace oarlock::test::internal
