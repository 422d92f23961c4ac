#include "oarlock/kernels/native/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/native/simd_softmax.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/native/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::native::HWY_NAMESPACE {

// Reduces the lanes that belong to one softmax, and gives each of them the result. Those lie
// `stride` apart within segments of `size` lanes.
template <class T>
class Segments {
  using S = Simd<T>;
  using V = typename S::V;
  using Index = hwy::MakeSigned<T>;

 public:
  Segments(int64_t size, int64_t stride) {
    const auto table = [&](const auto& source) OARLOCK_INLINE {
      std::array<Index, S::kLanes> lanes;
      for (Index i = 0, place = 0; i < S::kLanes; ++i, place = place + 1 == size ? 0 : place + 1)
        lanes[i] = std::min<Index>(source(i, place), S::kLanes - 1);
      return hn::LoadU(hn::Rebind<Index, typename S::D>(), lanes.data());
    };
    const auto own = table([](Index i, Index) { return i; });
    for (int64_t shift = stride; shift < size; shift *= 2, ++rounds_) {
      const auto from = table([&](Index i, Index place) { return place >= shift ? i - shift : i; });
      sources_[rounds_] = hn::IndicesFromVec(S::d, from);
      takes_[rounds_] = hn::RebindMask(S::d, hn::Ne(from, own));
    }
    last_ = hn::IndicesFromVec(S::d, table([&](Index i, Index place) {
                                 return i - place + size - stride + place % stride;
                               }));
  }

  // A running reduction along each segment, whose last value then goes to all.
  template <size_t n, class Combine>
  HWY_INLINE void Reduce(std::array<V, n>& values, const Combine& combine) const {
    for (int i = 0; i < rounds_; ++i) {
      Unrolled<n>([&](int u) OARLOCK_INLINE {
        const V other = hn::TableLookupLanes(values[u], sources_[i]);
        values[u] = hn::IfThenElse(takes_[i], combine(values[u], other), values[u]);
      });
    }
    Unrolled<n>([&](int u) OARLOCK_INLINE { values[u] = hn::TableLookupLanes(values[u], last_); });
  }

 private:
  using Indices = decltype(hn::SetTableIndices(S::d, static_cast<const Index*>(nullptr)));
  int rounds_ = 0;
  std::array<Indices, 4> sources_;
  std::array<hn::Mask<typename S::D>, 4> takes_;
  Indices last_;
};

// The vectors of a unit, if four such units are to stay in the first cache.
constexpr int64_t kMostCached = 128;

// A unit is a sequence of vectors that hold whole softmaxes: a long row, a few short ones, or
// columns. Several go through each pass together, which hides the latency of the reductions.
template <class T>
struct Units {
  using S = Simd<T>;
  using V = typename S::V;

  const Segments<T>& segments;
  int64_t distance;  // To the next unit.
  int64_t vectors;
  int64_t step;
  int64_t width;
  int64_t last_width;
  int64_t ahead = 0;  // To what is fetched while a vector is worked on.

  // Calls `body(unit, offset, width)` on the vectors [begin, end) of `n` units.
  template <int n, class Body>
  HWY_INLINE void Pass(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t lanes = i + 1 == vectors ? last_width : width;
      Unrolled<n>([&](int u) OARLOCK_INLINE { body(u, u * distance + i * step, lanes); });
    }
  }

  // In stretches: a vocabulary is long enough for a plain sum to drift.
  template <int n, class Term>
  HWY_INLINE std::array<V, n> Sum(const Term& term) const {
    std::array<V, n> total;
    Unrolled<n>([&](int u) OARLOCK_INLINE { total[u] = S::Set(0); });
    for (int64_t begin = 0; begin < vectors; begin += 128) {
      std::array<V, n> part;
      Unrolled<n>([&](int u) OARLOCK_INLINE { part[u] = S::Set(0); });
      Pass<n>(begin, std::min(vectors, begin + 128),
              [&](int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
                part[u] =
                    hn::MaskedAddOr(part[u], hn::FirstN(S::d, lanes), part[u], term(u, at, lanes));
              });
      Unrolled<n>([&](int u) OARLOCK_INLINE { total[u] = hn::Add(total[u], part[u]); });
    }
    segments.Reduce(total, [](V a, V b) OARLOCK_INLINE { return hn::Add(a, b); });
    return total;
  }

  template <int n>
  HWY_INLINE void Forward(bool log, const T* x, T* y) const {
    std::array<V, n> top;
    Unrolled<n>([&](int u) OARLOCK_INLINE { top[u] = hn::Neg(hn::Inf(S::d)); });
    Pass<n>(0, vectors, [&](int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
      if (vectors > kMostCached) Prefetch(x + at + ahead);
      top[u] = hn::MaskedMaxOr(top[u], hn::FirstN(S::d, lanes), top[u], S::LoadAny(x + at, lanes));
    });
    segments.Reduce(top, [](V a, V b) OARLOCK_INLINE { return hn::Max(a, b); });
    // The last vector waits in a register: it may be short, and such a store is slow to load again.
    std::array<V, n> last;
    const int64_t end = (vectors - 1) * step;
    std::array<V, n> norm = Sum<n>([&](int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
      Prefetch(x + at + ahead);
      Prefetch(y + at + ahead);
      const V shifted = hn::Sub(S::LoadAny(x + at, lanes), top[u]);
      const V e = S::Exp(shifted);
      last[u] = log ? shifted : e;
      if (at != u * distance + end) S::Store(last[u], y + at, lanes);
      return e;
    });
    Unrolled<n>([&](int u)
                    OARLOCK_INLINE { norm[u] = log ? Log(norm[u]) : hn::Div(S::Set(1), norm[u]); });
    const auto finish = [&](V value, int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
      S::Store(log ? hn::Sub(value, norm[u]) : hn::Mul(value, norm[u]), y + at, lanes);
    };
    Pass<n>(0, vectors - 1, [&](int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
      if (vectors > kMostCached) Prefetch(y + at + ahead);
      finish(S::Load(y + at, lanes), u, at, lanes);
    });
    Unrolled<n>([&](int u) OARLOCK_INLINE { finish(last[u], u, u * distance + end, last_width); });
  }

  template <int n>
  HWY_INLINE void Backward(bool log, const T* y, const T* dy, T* dx) const {
    const std::array<V, n> sum = Sum<n>([&](int, int64_t at, int64_t lanes) OARLOCK_INLINE {
      Prefetch(y + at + ahead);
      Prefetch(dy + at + ahead);
      const V upstream = S::LoadAny(dy + at, lanes);
      return log ? upstream : hn::Mul(upstream, S::LoadAny(y + at, lanes));
    });
    Pass<n>(0, vectors, [&](int u, int64_t at, int64_t lanes) OARLOCK_INLINE {
      Prefetch(dx + at + ahead);
      const V out = S::LoadAny(y + at, lanes);
      const V upstream = S::LoadAny(dy + at, lanes);
      S::Store(log ? hn::NegMulAdd(S::Exp(out), sum[u], upstream)
                   : hn::Mul(out, hn::Sub(upstream, sum[u])),
               dx + at, lanes);
    });
  }

  static HWY_NOINLINE V Log(V x) { return S::Log(x); }
};

template <class T>
HWY_NOINLINE void RunUnits(Units<T> units, const SoftmaxTask& task, int64_t offset, int64_t count) {
  const bool log = task.log;
  // A little further on, along a long unit or else across the units.
  const bool rows = units.step <= Simd<T>::kLanes;
  units.ahead = units.vectors > kMostCached
                    ? (rows ? 32 : 8) * units.step
                    : std::max<int64_t>(4 * units.distance, rows || units.vectors < 8 ? 512 : 0);
  const auto run = [&]<int n>() OARLOCK_INLINE {
    for (; count >= n; count -= n, offset += n * units.distance) {
      const T* x = static_cast<const T*>(task.x) + offset;
      T* y = static_cast<T*>(task.y) + offset;
      if (task.dy == nullptr) {
        units.template Forward<n>(log, x, y);
      } else {
        units.template Backward<n>(log, x, static_cast<const T*>(task.dy) + offset, y);
      }
    }
  };
  if constexpr (sizeof(T) == 4) run.template operator()<4>();
  run.template operator()<1>();
}

template <class T>
void SoftmaxFor(const SoftmaxTask& task) {
  constexpr int64_t kLanes = Simd<T>::kLanes;
  const int64_t slab = task.length * task.stride;
  // Units of `width` lanes that stand side by side, and a narrower one for the rest.
  const auto across = [&](const Segments<T>& segments, int64_t offset, int64_t size, int64_t width,
                          int64_t vectors) {
    const int64_t rest = size % width;
    RunUnits<T>({segments, width, vectors, task.stride, width, width}, task, offset, size / width);
    if (rest > 0)
      RunUnits<T>({segments, 0, vectors, task.stride, rest, rest}, task, offset + size - rest, 1);
  };
  if (task.count < task.stride || 2 * task.stride > kLanes) {
    const Segments<T> none(1, 1);
    if (task.count < kLanes) {
      return RunUnits<T>({none, slab, task.length, task.stride, task.count, task.count}, task, 0,
                         task.slabs);
    }
    for (int64_t i = 0; i < task.slabs; ++i)
      across(none, i * slab, task.count, kLanes, task.length);
  } else if (slab <= kLanes) {
    across(Segments<T>(slab, task.stride), 0, task.slabs * slab, kLanes / slab * slab, 1);
  } else {
    const int64_t width = kLanes / task.stride * task.stride;
    const int64_t vectors = (slab + width - 1) / width;
    RunUnits<T>({Segments<T>(width, task.stride), slab, vectors, width, width,
                 slab - (vectors - 1) * width},
                task, 0, task.slabs);
  }
}

SoftmaxLoop PickSoftmax(DType dtype) {
  return dtype == DType::kF32 ? SoftmaxFor<float> : SoftmaxFor<double>;
}

}  // namespace oarlock::internal::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::native {

HWY_EXPORT(PickSoftmax);

SoftmaxLoop SimdSoftmax(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickSoftmax)(dtype); }

}  // namespace oarlock::internal::native
#endif
