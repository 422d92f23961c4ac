// The same memory under other dims.

#ifndef OARLOCK_LAYOUT_VIEWS_H_
#define OARLOCK_LAYOUT_VIEWS_H_

#include <optional>

#include "oarlock/layout/layout.h"

namespace oarlock::internal {

// Axis i of the result is axis order[i] of the source, as in numpy.
Geometry TransposeView(const Geometry& source, const Dims& order);

// A source that is not blocked, with its axes of size 1 repeated to fill `dims`.
Geometry BroadcastView(const Geometry& source, const Dims& dims);

// The layout under which the source's memory reads as its row-major reshape to `dims`, if any.
std::optional<Layout> ReshapeView(const Geometry& source, const Dims& dims);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_VIEWS_H_
