// The kernels for comparisons, logical and bitwise ops, shifts, remainders and `where`.

#include "oarlock/framework/ops/math/logic.h"

#include <cmath>
#include <type_traits>
#include <utility>

#include "oarlock/kernels/common/broadcast.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

using enum LogicKind;

// Returns whether the op is defined for T. Shifts and bitwise ops need integers.
template <class T>
constexpr bool Takes(LogicKind kind) {
  return std::is_integral_v<T> || kind < kAnd || kind > kShiftRight;
}

template <class T>
T Remainder(T a, T b, bool sign_of_divisor) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (sign_of_divisor && rest == 0) return std::copysign(rest, b);
  } else {
    OARLOCK_ENFORCE(b != 0, "integer division by zero");
    // Dividing the lowest value by -1 would trap, and the remainder of a division by -1 is always
    // 0.
    if (std::is_unsigned_v<T> || b != static_cast<T>(-1)) rest = a % b;
  }
  return sign_of_divisor && rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <LogicKind kind, class T>
auto Apply(T a, T b) {
  if constexpr (kind == kEqual) return a == b;
  if constexpr (kind == kNotEqual) return a != b;
  if constexpr (kind == kLess) return a < b;
  if constexpr (kind == kLessEqual) return a <= b;
  if constexpr (kind == kGreater) return a > b;
  if constexpr (kind == kGreaterEqual) return a >= b;
  if constexpr (kind == kAnd) return static_cast<T>(a & b);
  if constexpr (kind == kOr) return static_cast<T>(a | b);
  if constexpr (kind == kXor) return static_cast<T>(a ^ b);
  if constexpr (kind == kShiftLeft || kind == kShiftRight) {
    if (std::cmp_less(b, 0) || std::cmp_greater_equal(b, 8 * sizeof(T)))
      return static_cast<T>(kind == kShiftRight && std::cmp_less(a, 0) ? -1 : 0);
    return kind == kShiftLeft ? static_cast<T>(static_cast<Wrapping<T>>(a) << b)
                              : static_cast<T>(a >> b);
  }
  if constexpr (kind == kMod || kind == kFmod) return Remainder(a, b, kind == kMod);
}

template <LogicKind kind, class T>
void ApplyAll(const void* a, int64_t a_step, const void* b, int64_t b_step, void* y,
              int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto result =
        Apply<kind>(static_cast<const T*>(a)[i * a_step], static_cast<const T*>(b)[i * b_step]);
    static_cast<std::remove_const_t<decltype(result)>*>(y)[i] = result;
  }
}

// Returns the loop for this dtype, or null if the op does not take it.
template <LogicKind kind>
BinaryLoop LoopFor(DType dtype) {
  BinaryLoop loop = nullptr;
  if (dtype == DType::kBool && kind > kXor) return loop;
  NumberTypes::Dispatch(BoolAsByte(dtype), [&]<class T>() {
    if constexpr (Takes<T>(kind)) loop = ApplyAll<kind, T>;
  });
  return loop;
}

template <class Word>
void Select(const std::vector<Loop>& loops, ExecutionContext& c, int64_t begin, int64_t end) {
  const Offsets steps = loops.back().strides;
  ForEachRun(loops, begin, end, [&](const Offsets& at, int64_t count) {
    Word* y = c.output(0).mutable_raw<Word>() + at[0];
    const uint8_t* condition = c.input(0).raw<uint8_t>() + at[1];
    const Word* yes = c.input(1).raw<Word>() + at[2];
    const Word* no = c.input(2).raw<Word>() + at[3];
    for (int64_t i = 0; i < count; ++i) {
      // This selects with bit masks, because a branch on the condition may be unpredictable.
      const auto mask = static_cast<Word>(condition[i * steps[1]] != 0 ? ~Word{0} : 0);
      y[i] = (yes[i * steps[2]] & mask) | (no[i * steps[3]] & ~mask);
    }
  });
}

Prepared PrepareWhere(const Where&, PrepareContext& p) {
  const BroadcastPlan plan =
      PlanBroadcast(std::vector<Geometry>(p.inputs().begin(), p.inputs().end()));
  Prepared prepared(p);
  for (int i = 0; i < 3; ++i) prepared.Want(i, plan.inputs[i]).MayAlias(0, i);
  return prepared.Give(0, plan.output).Run([loops = plan.loops](ExecutionContext& c) {
    ParallelFor(TripCount(loops), GrainFor(2), [&](int64_t begin, int64_t end) {
      DispatchWord(c.output(0).dtype(), [&]<class Word>() { Select<Word>(loops, c, begin, end); });
    });
  });
}

}  // namespace

void RegisterLogic(Registry& registry) {
  LogicOps::ForEach([&]<class T>() {
    std::vector<DType> dtypes = NumbersAndBool();
    std::erase_if(dtypes, [](DType dtype) { return LoopFor<T::kKind>(dtype) == nullptr; });
    AddKernel<T>(registry, "logic", dtypes, [](const T&, PrepareContext& p) {
      return PrepareBroadcast(p, {.run = LoopFor<T::kKind>(p.input(0).dtype)}, 2);
    });
  });
  AddKernel<Where>(registry, "where", {DType::kBool}, PrepareWhere);
}

}  // namespace oarlock::internal::kernels::native
