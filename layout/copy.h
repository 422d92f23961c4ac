// The reference reorder.

#ifndef OARLOCK_LAYOUT_COPY_H_
#define OARLOCK_LAYOUT_COPY_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// Copies elements bit for bit between any two layouts. It never reads padding, and zeroes the
// target's. Building one allocates; running it does not.
class LayoutCopy {
 public:
  LayoutCopy(const Geometry& source, const Layout& target, int64_t element_size);

  void operator()(const std::byte* source, std::byte* target) const;

 private:
  template <class Word>
  void Copy(const Word* source, Word* target) const;

  // One call of the loops. Without a source, it writes zeros.
  struct Piece {
    int64_t target;
    int64_t source;
    bool zeros;
  };

  std::vector<Loop> loops_;
  std::vector<Piece> pieces_;
  int64_t element_size_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_COPY_H_
