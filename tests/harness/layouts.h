#ifndef OARLOCK_TESTS_HARNESS_LAYOUTS_H_
#define OARLOCK_TESTS_HARNESS_LAYOUTS_H_

#include <string_view>
#include <vector>

#include "oarlock/layout/layout.h"

namespace oarlock::test {

struct NamedLayout {
  std::string_view name;
  Layout layout;
};

// Each distinct layout that a tensor of these dims is tested in: row_major, channels_last,
// blocked8, blocked16, transposed, strided (with gaps) and reversed (with negative strides).
std::vector<NamedLayout> LayoutsFor(const Dims& dims);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_LAYOUTS_H_
