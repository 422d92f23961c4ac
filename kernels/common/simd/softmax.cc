// The vector loops for softmax, log-softmax and their gradients, along any axis. The data lies as
// [slabs, length, stride] (see SoftmaxTask). A softmax takes three passes: it finds the maximum,
// sums exp(x - maximum), and normalises. ShortSlabs handles slabs that fit the L1 cache, and
// LongSlab handles the others.

#include <bit>

#include "oarlock/kernels/common/simd/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/simd/softmax.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/common/simd/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

// These structs define the reductions. `Done` turns a finished reduction into what the next pass
// needs.
template <class T, class S = Simd<T>, class V = typename S::V>
struct Largest {
  static HWY_INLINE V Neutral() { return hn::Neg(hn::Inf(S::d)); }
  static HWY_INLINE V Combine(V a, V b) { return hn::Max(a, b); }
  static HWY_INLINE V OfLanes(V a) { return hn::MaxOfLanes(S::d, a); }
  static HWY_INLINE V Done(V a) { return a; }
};
template <class T, class S = Simd<T>, class V = typename S::V>
struct Sum {
  static HWY_INLINE V Neutral() { return S::Set(0); }
  static HWY_INLINE V Combine(V a, V b) { return hn::Add(a, b); }
  static HWY_INLINE V OfLanes(V a) { return hn::SumOfLanes(S::d, a); }
  static HWY_INLINE V Done(V a) { return a; }
};
// Sums the exponentials, and gives the reciprocal or, for log-softmax, the logarithm of the sum.
// For log-softmax, the terms leave out the 1 that the largest value contributes (see LogTerm) and
// log1p adds it back. A small remainder would otherwise be rounded away beside that 1.
template <class T, bool log, class S = Simd<T>, class V = typename S::V>
struct Norm : Sum<T> {
  static HWY_INLINE V Done(V sum) { return log ? Log(sum) : hn::Div(S::Set(1), sum); }
  static HWY_NOINLINE V Log(V sum) {
    return S::KeepNan(sum, hn::Log1p(S::d, hn::Mul(sum, S::Set(1 / S::kExpScale))));
  }
};

// Returns 1 for a value that is the largest of its softmax, and 0 otherwise. `shifted` is the value
// minus that maximum.
template <class T, class S = Simd<T>, class V = typename S::V>
HWY_INLINE V IsLargest(V shifted) {
  return hn::IfThenElseZero(hn::Eq(shifted, S::Set(0)), S::Set(1));
}

// Returns a term of log-softmax's sum. It is the exponential, except that each of the `ties`
// largest values gives up an equal share of 1.
template <class T, class S = Simd<T>, class V = typename S::V>
HWY_INLINE V LogTerm(V shifted, V ties) {
  const V share = hn::Div(S::Set(S::kExpScale), ties);
  return hn::IfThenElse(hn::Eq(shifted, S::Set(0)), hn::Sub(S::Set(S::kExpScale), share),
                        S::ScaledExp(shifted));
}

// The gradient sums GradientTerm along the axis, and then computes Gradient from that sum.
template <class T, bool log, class S = Simd<T>>
HWY_INLINE auto GradientTerm(const T* y, const T* dy, int64_t width) {
  return log ? S::Load(dy, width) : hn::Mul(S::Load(dy, width), S::Load(y, width));
}
template <class T, bool log, class S = Simd<T>>
HWY_INLINE auto Gradient(const T* y, const T* dy, typename S::V sum, int64_t width) {
  const auto out = S::Load(y, width);
  const auto upstream = S::Load(dy, width);
  return log ? hn::NegMulAdd(S::Exp(out), sum, upstream) : hn::Mul(out, hn::Sub(upstream, sum));
}

// Reduces within one vector. The lanes are divided into rings of `size` consecutive lanes. In each
// ring, the lanes that lie `stride` apart are reduced together, and each of them receives the
// result. It works by rotating the rings and combining, in a logarithmic number of steps.
template <class T>
class Rings {
  using S = Simd<T>;
  using V = typename S::V;

 public:
  Rings(int64_t size, int64_t stride) : all_(size == S::kLanes && stride == 1) {
    const auto add = [&](int64_t turn, bool doubles) OARLOCK_INLINE {
      std::array<hwy::MakeSigned<T>, S::kLanes> lanes;
      for (int64_t i = 0, start = 0; i < S::kLanes; ++i) {
        if (i == start + size) start = i;
        const int64_t from = i + turn * stride;
        lanes[i] = std::min(from < start + size ? from : from - size, S::kLanes - 1);
      }
      steps_[count_++] = {hn::SetTableIndices(S::d, lanes.data()), doubles};
    };
    // Each lane holds the reduction of a run of elements. As in exponentiation by squaring, each
    // bit of the length doubles that run, and a set bit then extends it by one.
    const uint64_t length = all_ ? 1 : size / stride;
    for (int bit = static_cast<int>(std::bit_width(length)) - 1; bit > 0; --bit) {
      add(length >> bit, true);
      if ((length >> (bit - 1) & 1) != 0) add(1, false);
    }
  }

  template <class Op>
  HWY_INLINE V Reduce(V own) const {
    if (all_) return Op::OfLanes(own);
    V met = own;
#pragma GCC unroll 6
    for (int i = 0; i < kMaxSteps && i < count_; ++i)
      met = Op::Combine(steps_[i].doubles ? met : own, hn::TableLookupLanes(met, steps_[i].from));
    return met;
  }

 private:
  static constexpr int kMaxSteps = 6;
  struct Step {
    decltype(hn::SetTableIndices(S::d, static_cast<const hwy::MakeSigned<T>*>(nullptr))) from;
    bool doubles;
  };
  bool all_;
  int count_ = 0;
  std::array<Step, kMaxSteps> steps_;
};

// Computes many short slabs at a time, through buffers in the L1 cache. Each reduction's result is
// written to the place of every element that went into it, so the other passes can run on whole
// vectors whatever the shape.
template <class T>
class ShortSlabs {
  using S = Simd<T>;
  using V = typename S::V;
  static constexpr int64_t kLanes = S::kLanes;

 public:
  explicit ShortSlabs(const SoftmaxTask& task)
      : stride_(task.stride),
        slab_(task.length * task.stride),
        ring_(slab_ <= kLanes ? slab_ : std::max(stride_, kLanes / stride_ * stride_)),
        rings_(2 * stride_ <= kLanes ? ring_ : 1, 2 * stride_ <= kLanes ? stride_ : 1) {}

  template <bool log>
  void Forward(const T* x, T* y, int64_t size) {
    ReduceAndBroadcast<Largest<T>>(x, size);
    S::ForEachVector(size, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      Prefetch(x + size + i);
      Prefetch(y + i);
      const V shifted = hn::Sub(S::Load(x + i, width), hn::Load(S::d, &reduced_[i]));
      if (log) S::Store(shifted, y + i, width);
      hn::Store(log ? IsLargest<T>(shifted) : S::ScaledExp(shifted), S::d, &terms_[i]);
    });
    if constexpr (log) {
      ReduceAndBroadcast<Sum<T>>(terms_.data(), size);
      S::ForEachVector(size, [&](int64_t i, int64_t width) OARLOCK_INLINE {
        hn::Store(LogTerm<T>(S::Load(y + i, width), hn::Load(S::d, &reduced_[i])), S::d,
                  &terms_[i]);
      });
    }
    ReduceAndBroadcast<Norm<T, log>>(terms_.data(), size);
    S::ForEachVector(size, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      const V norm = hn::Load(S::d, &reduced_[i]);
      S::Store(
          log ? hn::Sub(S::Load(y + i, width), norm) : hn::Mul(hn::Load(S::d, &terms_[i]), norm),
          y + i, width);
    });
  }

  template <bool log>
  void Backward(const T* y, const T* dy, T* dx, int64_t size) {
    S::ForEachVector(size, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      Prefetch(dx + i);
      hn::Store(GradientTerm<T, log>(y + i, dy + i, width), S::d, &terms_[i]);
    });
    ReduceAndBroadcast<Sum<T>>(terms_.data(), size);
    S::ForEachVector(size, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      Prefetch(y + size + i);
      Prefetch(dy + size + i);
      S::Store(Gradient<T, log>(y + i, dy + i, hn::Load(S::d, &reduced_[i]), width), dx + i, width);
    });
  }

 private:
  // Reduces each softmax of `from`, and writes the result to all its places in `reduced_`. Whole
  // vectors are stored, in an order in which later stores overwrite the surplus lanes of earlier
  // ones. The three cases are a slab that fits a vector, a row that fits a vector, and wider rows.
  template <class Op>
  HWY_NOINLINE void ReduceAndBroadcast(const T* from, int64_t size) {
    const Rings<T> rings = rings_;
    const int64_t slab = slab_;
    const int64_t ring = ring_;
    T* const to = reduced_.data();
    const auto load = [&](int64_t at) OARLOCK_INLINE { return S::Load(from + at, size - at); };
    const auto put = [&](V result, int64_t at, int64_t end) OARLOCK_INLINE {
      for (; at < end; at += ring) hn::StoreU(result, S::d, to + at);
    };
    if (slab <= kLanes) {
      for (int64_t at = 0, step = kLanes / slab * slab; at < size; at += step)
        hn::StoreU(Op::Done(rings.template Reduce<Op>(load(at))), S::d, to + at);
    } else if (ring <= kLanes) {
      const int64_t last = (slab - 1) / ring * ring;
      const auto within = hn::FirstN(S::d, slab - last);
      int64_t start = 0;
      // Slabs of two or three vectors are unrolled, because the loop overhead would exceed their
      // work.
      const auto unrolled = [&]<int vectors>() OARLOCK_INLINE {
        for (; last == (vectors - 1) * ring && start + last + kLanes <= size; start += slab) {
          V result = hn::IfThenElse(within, hn::LoadU(S::d, from + start + last), Op::Neutral());
          Unrolled<vectors - 1>([&](int i) OARLOCK_INLINE {
            result = Op::Combine(result, hn::LoadU(S::d, from + start + i * ring));
          });
          result = Op::Done(rings.template Reduce<Op>(result));
          Unrolled<vectors>(
              [&](int i) OARLOCK_INLINE { hn::StoreU(result, S::d, to + start + i * ring); });
        }
      };
      unrolled.template operator()<2>();
      unrolled.template operator()<3>();
      for (; start < size; start += slab) {
        V result = hn::IfThenElse(within, load(start + last), Op::Neutral());
        V other = load(start);
        int64_t at = start + ring;
        for (; at + ring < start + last; at += 2 * ring) {
          result = Op::Combine(result, load(at));
          other = Op::Combine(other, load(at + ring));
        }
        if (at < start + last) result = Op::Combine(result, load(at));
        put(Op::Done(rings.template Reduce<Op>(Op::Combine(result, other))), start, start + slab);
      }
    } else {
      for (int64_t start = 0; start < size; start += slab) {
        for (int64_t column = (ring - 1) / kLanes * kLanes; column >= 0; column -= kLanes) {
          V result = load(start + column);
          for (int64_t at = start + column + ring; at < start + slab; at += ring)
            result = Op::Combine(result, load(at));
          put(Op::Done(result), start + column, start + slab);
        }
      }
    }
  }

  int64_t stride_;
  int64_t slab_;
  // This many consecutive elements of a slab are reduced side by side. It is a whole number of
  // rows.
  int64_t ring_;
  Rings<T> rings_;
  HWY_ALIGN std::array<T, kShortSlab + kLanes> reduced_;
  HWY_ALIGN std::array<T, kShortSlab + kLanes> terms_;
};

// Computes up to kWidest columns of one long slab. It reads the slab in memory order, and combines
// each row into a row of running reductions. If the slab has few columns, several of its rows are
// treated as one wide row, and their reductions are folded together at the end.
template <class T>
class LongSlab {
  using S = Simd<T>;
  using V = typename S::V;

 public:
  static constexpr int64_t kWidest = 512;

  LongSlab(const SoftmaxTask& task, int64_t columns)
      : columns_(columns),
        width_(columns),
        step_(task.stride),
        end_((task.length - 1) * task.stride + columns) {
    if (columns < task.stride || columns >= 2 * S::kLanes) return;
    while (width_ % S::kLanes != 0 || width_ < 8 * S::kLanes) width_ *= 2;
    step_ = width_;
  }

  template <bool log>
  void Forward(const T* x, T* y) {
    Reduce<Largest<T>>(first_, [&](int64_t at, int64_t, int64_t width)
                                   OARLOCK_INLINE { return S::Load(x + at, width); });
    const auto shift = [&](int64_t at, int64_t column, int64_t width) OARLOCK_INLINE {
      return hn::Sub(S::Load(x + at, width), hn::Load(S::d, &first_[column]));
    };
    if constexpr (log) {
      Reduce<Sum<T>>(ties_, [&](int64_t at, int64_t column, int64_t width)
                                OARLOCK_INLINE { return IsLargest<T>(shift(at, column, width)); });
    }
    Reduce<Norm<T, log>>(second_, [&](int64_t at, int64_t column, int64_t width) OARLOCK_INLINE {
      const V shifted = shift(at, column, width);
      const V term =
          log ? LogTerm<T>(shifted, hn::Load(S::d, &ties_[column])) : S::ScaledExp(shifted);
      Prefetch(y + at + 4 * step_);
      S::Store(log ? shifted : term, y + at, width);
      return term;
    });
    Pass(0, end_, [&](int64_t at, int64_t column, int64_t width) OARLOCK_INLINE {
      const V norm = hn::Load(S::d, &second_[column]);
      const V value = S::Load(y + at, width);
      S::Store(log ? hn::Sub(value, norm) : hn::Mul(value, norm), y + at, width);
    });
  }

  template <bool log>
  void Backward(const T* y, const T* dy, T* dx) {
    Reduce<Sum<T>>(first_, [&](int64_t at, int64_t, int64_t width) OARLOCK_INLINE {
      return GradientTerm<T, log>(y + at, dy + at, width);
    });
    Pass(0, end_, [&](int64_t at, int64_t column, int64_t width) OARLOCK_INLINE {
      S::Store(Gradient<T, log>(y + at, dy + at, hn::Load(S::d, &first_[column]), width), dx + at,
               width);
    });
  }

 private:
  using Row = std::array<T, kWidest>;

  // Calls `body(offset, column, lanes)` for each vector of the rows between two offsets.
  template <class Body>
  HWY_INLINE void Pass(int64_t begin, int64_t end, const Body& body) const {
    for (int64_t start = begin, step = step_, width = width_; start < end; start += step) {
      S::ForEachVector(std::min(width, end - start),
                       [&](int64_t column, int64_t lanes)
                           OARLOCK_INLINE { body(start + column, column, lanes); });
    }
  }

  template <class Op, class Term>
  HWY_INLINE void Reduce(Row& totals, const Term& term) {
    const auto update = [&](Row& row, const auto& change) OARLOCK_INLINE {
      for (int64_t i = 0, end = width_; i < end; i += S::kLanes)
        hn::Store(change(i), S::d, &row[i]);
    };
    // The rows are reduced 128 at a time, because a softmax over a vocabulary is long enough for a
    // plain sum to drift.
    for (int64_t begin = 0; begin < end_; begin += 128 * step_) {
      Row& row = begin == 0 ? totals : part_;
      update(row, [](int64_t) OARLOCK_INLINE { return Op::Neutral(); });
      Pass(begin, std::min(end_, begin + 128 * step_),
           [&](int64_t at, int64_t column, int64_t width) OARLOCK_INLINE {
             V value = term(at, column, width);
             if (width < S::kLanes)
               value = hn::IfThenElse(hn::FirstN(S::d, width), value, Op::Neutral());
             hn::Store(Op::Combine(hn::Load(S::d, &row[column]), value), S::d, &row[column]);
           });
      if (begin == 0) continue;
      update(totals, [&](int64_t i) OARLOCK_INLINE {
        return Op::Combine(hn::Load(S::d, &totals[i]), hn::Load(S::d, &part_[i]));
      });
    }
    Finish<Op>(totals.data());
  }

  // Folds a wide row down to the real columns, applies Op::Done, and repeats the results across the
  // row.
  template <class Op>
  HWY_NOINLINE void Finish(T* totals) const {
    for (int64_t half = width_ / 2; half >= columns_; half /= 2) {
      for (int64_t i = 0; i < half; i += S::kLanes)
        hn::Store(Op::Combine(hn::Load(S::d, totals + i), hn::LoadU(S::d, totals + half + i)), S::d,
                  totals + i);
    }
    for (int64_t i = 0; i < columns_; i += S::kLanes)
      hn::Store(Op::Done(hn::Load(S::d, totals + i)), S::d, totals + i);
    for (int64_t done = columns_; done < width_; done *= 2)
      std::copy_n(totals, done, totals + done);
  }

  int64_t columns_;
  // This is the width of a row as it is processed, which may be several rows of the slab.
  int64_t width_;
  int64_t step_;
  int64_t end_;
  // `first_` holds the maxima or the gradient's sums, and `second_` holds the normalisers.
  HWY_ALIGN Row first_;
  HWY_ALIGN Row second_;
  HWY_ALIGN Row ties_;
  HWY_ALIGN Row part_;
};

template <class T, bool log>
void RunTask(const SoftmaxTask& task) {
  const int64_t slab = task.length * task.stride;
  const auto run = [&](auto& method, int64_t offset, auto... size) OARLOCK_INLINE {
    const T* x = static_cast<const T*>(task.x) + offset;
    T* y = static_cast<T*>(task.y) + offset;
    if (task.dy == nullptr) return method.template Forward<log>(x, y, size...);
    method.template Backward<log>(x, static_cast<const T*>(task.dy) + offset, y, size...);
  };
  if (task.count == task.stride && slab <= kShortSlab) {
    ShortSlabs<T> method(task);
    const int64_t step = std::max<int64_t>(1, kShortSlab / 2 / slab) * slab;
    for (int64_t at = 0, end = task.slabs * slab; at < end; at += step)
      run(method, at, std::min(step, end - at));
    return;
  }
  for (int64_t i = 0; i < task.slabs; ++i) {
    for (int64_t column = 0; column < task.count; column += LongSlab<T>::kWidest) {
      LongSlab<T> method(task, std::min(LongSlab<T>::kWidest, task.count - column));
      run(method, i * slab + column);
    }
  }
}

template <class T>
void SoftmaxFor(const SoftmaxTask& task) {
  task.log ? RunTask<T, true>(task) : RunTask<T, false>(task);
}

SoftmaxLoop PickSoftmax(DType dtype) {
  return dtype == DType::kF32 ? SoftmaxFor<float> : SoftmaxFor<double>;
}

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels {

HWY_EXPORT(PickSoftmax);

SoftmaxLoop SimdSoftmax(DType dtype) { return HWY_DYNAMIC_DISPATCH(PickSoftmax)(dtype); }

}  // namespace oarlock::internal::kernels
#endif
