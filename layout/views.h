// Views: layouts that present a tensor's memory under other dims, so that nothing is copied.

#ifndef OARLOCK_LAYOUT_VIEWS_H_
#define OARLOCK_LAYOUT_VIEWS_H_

#include <optional>

#include "oarlock/layout/layout.h"

namespace oarlock::internal {

// Returns the view whose axis i is axis order[i] of the source, as in numpy.
Geometry TransposeView(const Geometry& source, const Dims& order);

// Returns the view that repeats the source's axes of size 1 to fill `dims`. The source must not be
// blocked.
Geometry BroadcastView(const Geometry& source, const Dims& dims);

// Returns the layout under which the source's memory reads as its reshape to `dims`, in row-major
// element order. Returns nothing if that reshape needs a copy.
std::optional<Layout> ReshapeView(const Geometry& source, const Dims& dims);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_VIEWS_H_
