#ifndef OARLOCK_FRAMEWORK_PASSES_MOVE_VIEWS_H_
#define OARLOCK_FRAMEWORK_PASSES_MOVE_VIEWS_H_

#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

// Moves views out from between ops that fuse, so that an NHWC graph fuses as an NCHW one does.
// Transposes sink below elementwise ops and means, rise above dequantize, and cancel where they
// meet. Views cost nothing, so this never adds work.
void MoveViews(GraphBuilder& builder);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_MOVE_VIEWS_H_
