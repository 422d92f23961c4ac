// The kernel for non-maximum suppression.

#include <algorithm>
#include <array>
#include <cmath>

#include "oarlock/framework/ops/nn/boxes.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// A box, as its least and its greatest coordinate along each axis.
template <class T>
struct Corners {
  std::array<T, 2> low;
  std::array<T, 2> high;

  T area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

template <class T>
Corners<T> CornersOf(const T* box, bool centred) {
  Corners<T> corners;
  for (const size_t i : {0, 1}) {
    corners.low[i] = centred ? box[i] - box[i + 2] / 2 : std::min(box[i], box[i + 2]);
    corners.high[i] = centred ? box[i] + box[i + 2] / 2 : std::max(box[i], box[i + 2]);
  }
  return corners;
}

// The boxes that have been kept, with an array for each coordinate so that the test vectorises.
template <class T>
class KeptBoxes {
 public:
  static constexpr int64_t kArrays = 4;

  KeptBoxes(T* memory, int64_t capacity) : memory_(memory), capacity_(capacity) {}

  int64_t size() const { return size_; }

  void Add(const Corners<T>& box) {
    for (const int64_t i : {0, 1}) {
      memory_[i * capacity_ + size_] = box.low[i];
      memory_[(2 + i) * capacity_ + size_] = box.high[i];
    }
    ++size_;
  }

  bool Overlap(const Corners<T>& box, T threshold) const {
    constexpr int64_t kStretch = 32;
    const T* top = memory_;
    const T* left = top + capacity_;
    const T* bottom = left + capacity_;
    const T* right = bottom + capacity_;
    const T area = box.area();
    int hits = 0;
    for (int64_t first = 0; first < size_ && hits == 0; first += kStretch) {
      const int64_t end = std::min(first + kStretch, size_);
#pragma omp simd reduction(+ : hits)
      for (int64_t i = first; i < end; ++i) {
        const T height = (bottom[i] < box.high[0] ? bottom[i] : box.high[0]) -
                         (top[i] > box.low[0] ? top[i] : box.low[0]);
        const T width = (right[i] < box.high[1] ? right[i] : box.high[1]) -
                        (left[i] > box.low[1] ? left[i] : box.low[1]);
        const T shared = height * width;
        const T united = (bottom[i] - top[i]) * (right[i] - left[i]) + area - shared;
        hits += (height > 0) & (width > 0) & (shared / united > threshold);
      }
    }
    return hits > 0;
  }

 private:
  T* memory_;
  int64_t capacity_;
  int64_t size_ = 0;
};

// A worker's scratch holds the candidates of one class, and then the boxes that it has kept.
int64_t SuppressionWords(int64_t boxes, int64_t most) {
  return boxes + KeptBoxes<double>::kArrays * most;
}

template <class T>
void Suppress(const NonMaxSuppression& op, ExecutionContext& c) {
  const Dims& dims = c.input(1).dims();
  const int64_t boxes = dims[2];
  const int64_t most = c.output(0).dims()[2];
  ParallelFor(dims[0] * dims[1], GrainFor(16 * boxes), [&](int64_t begin, int64_t end, int worker) {
    int64_t* candidates = c.scratch<int64_t>() + worker * SuppressionWords(boxes, most);
    for (int64_t line = begin; line < end; ++line) {
      const T* scores = c.input(1).raw<T>() + line * boxes;
      int64_t left = 0;
      for (int64_t i = 0; i < boxes; ++i) {
        if (op.has_score_threshold ? scores[i] > static_cast<T>(op.score_threshold)
                                   : !std::isnan(scores[i]))
          candidates[left++] = i;
      }
      // A heap sorts only as many candidates as are needed. Of equal scores, the first box wins.
      const auto is_worse = [&](int64_t a, int64_t b) {
        return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
      };
      std::make_heap(candidates, candidates + left, is_worse);
      KeptBoxes<T> kept(reinterpret_cast<T*>(candidates + boxes), most);
      int64_t* chosen = c.output(0).mutable_raw<int64_t>() + line * most;
      while (left > 0 && kept.size() < most) {
        std::pop_heap(candidates, candidates + left, is_worse);
        const int64_t index = candidates[--left];
        const Corners<T> box =
            CornersOf(c.input(0).raw<T>() + (line / dims[1] * boxes + index) * 4, op.centred);
        if (kept.Overlap(box, static_cast<T>(op.iou_threshold))) continue;
        chosen[kept.size()] = index;
        kept.Add(box);
      }
      std::fill(chosen + kept.size(), chosen + most, -1);
    }
  });
}

Prepared PrepareSuppression(const NonMaxSuppression& op, PrepareContext& p) {
  const int64_t words = SuppressionWords(p.input(1).dims[2], p.output(0).dims[2]);
  return Prepared(p)
      .Scratch(p.threads() * words * SizeOf(DType::kI64))
      .Run([op](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { Suppress<T>(op, c); });
      });
}

}  // namespace

void RegisterSuppression(Registry& registry) {
  AddKernel<NonMaxSuppression>(registry, "suppression", FloatTypes::DTypes(), PrepareSuppression);
}

}  // namespace oarlock::internal::kernels::native
