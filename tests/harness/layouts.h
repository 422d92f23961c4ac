// Declares the layouts in which the harness passes inputs to a kernel.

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

// Returns the layouts in which a tensor of these dims is tested, as far as its rank allows:
// row_major, channels_last, blocked8, blocked16, transposed, strided (with gaps) and reversed (with
// negative strides).
std::vector<NamedLayout> LayoutsFor(const Dims& dims);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_LAYOUTS_H_
