// Builds the layouts in which the harness passes inputs.

#include "oarlock/tests/harness/layouts.h"

#include <algorithm>

namespace oarlock::test {

std::vector<NamedLayout> LayoutsFor(const Dims& dims) {
  const int rank = dims.size();
  std::vector<NamedLayout> layouts = {{"row_major", Layout::RowMajor(dims)}};
  if (rank >= 3) layouts.push_back({"channels_last", Layout::ChannelsLast(dims)});
  if (rank >= 2) {
    Dims backwards = Dims::Iota(rank);
    std::ranges::reverse(backwards);
    layouts.push_back({"blocked8", Layout::Blocked(dims, 8)});
    layouts.push_back({"blocked16", Layout::Blocked(dims, 16)});
    layouts.push_back({"transposed", Layout::Ordered(dims, backwards)});
  }
  if (rank >= 1) {
    Dims wider = dims;
    wider[rank - 1] += 1;
    Dims gapped = Layout::RowMajor(wider).strides();
    for (int64_t& stride : gapped) stride *= 2;
    layouts.push_back({"strided", Layout(gapped)});
    Dims negative = Layout::RowMajor(dims).strides();
    for (int axis = rank - 1; axis >= 0; axis -= 2) negative[axis] = -negative[axis];
    layouts.push_back({"reversed", Layout(negative)});
  }
  return layouts;
}

}  // namespace oarlock::test
