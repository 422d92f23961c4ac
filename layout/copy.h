// The reference reorder: a copy between any two layouts, which needs no backend.

#ifndef OARLOCK_LAYOUT_COPY_H_
#define OARLOCK_LAYOUT_COPY_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// Copies elements bit for bit from one layout to another. It never reads the source's block
// padding, and fills the target's with zeros. The constructor allocates, but running the copy does
// not.
class LayoutCopy {
 public:
  LayoutCopy(const Geometry& source, const Layout& target, int64_t element_size);

  void operator()(const std::byte* source, std::byte* target) const;

 private:
  template <class Word>
  void Copy(const Word* source, Word* target) const;

  // One execution of `loops_`, starting at these element offsets. If `zeros` is set, the piece lies
  // in the target's padding: it writes zeros and reads nothing.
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
