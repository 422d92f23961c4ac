// Implements the loop that recurrence.h shows, and the arithmetic of the three cells.

#include "oarlock/kernels/common/recurrence.h"

#include <algorithm>
#include <cmath>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels {
namespace {

// Computes one direction. Its states live in the op's outputs 1 and 2 all along.
template <class T>
class Recurrence {
 public:
  Recurrence(const Recurrent& op, ExecutionContext& c, GateProduct<T> multiply, int direction)
      : op_(op),
        c_(c),
        multiply_(multiply),
        direction_(direction),
        batch_(c.output(1).dims()[1]),
        units_(c.output(1).dims()[2]),
        width_(op.gates() * units_),
        hidden_(c.output(1).mutable_raw<T>() + direction * batch_ * units_),
        cell_(c.output(2).mutable_raw<T>() + direction * batch_ * units_),
        biases_(c.input(Recurrent::kBiases).raw<T>() + 2 * width_ * direction),
        sums_(c.scratch<T>()),
        reset_(sums_ + batch_ * op.joint_gates() * units_),
        past_(reset_ + batch_ * units_),
        projected_(past_ + batch_ * units_) {}

  void Run() {
    const int64_t state = batch_ * units_;
    std::copy_n(c_.input(Recurrent::kHidden).raw<T>() + direction_ * state, state, hidden_);
    std::copy_n(c_.input(Recurrent::kCell).raw<T>() + direction_ * state, state, cell_);
    const Tensor& x = c_.input(Recurrent::kX);
    const int64_t steps = x.dims()[0];
    const int64_t chunk = RowsPerChunk(x.dims()) / batch_;
    const bool backwards = op_.runs_backwards(direction_);
    for (int64_t done = 0; done < steps; done += chunk) {
      const int64_t count = std::min(chunk, steps - done);
      const int64_t first = backwards ? steps - done - count : done;
      multiply_({Recurrent::kInputWeights, direction_, 0, op_.gates()},
                x.raw<T>() + first * batch_ * x.dims()[2], count * batch_, projected_);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = backwards ? count - 1 - i : i;
        Step(first + place, projected_ + place * batch_ * width_);
      }
    }
  }

 private:
  // Calls `body(i)` for each i below `count`, which may not depend on each other.
  template <class Body>
  static void ForEach(int64_t count, const Body& body) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) body(i);
  }

  // The clip does not apply to the third function, which an LSTM uses on its cell state.
  void Activate(int which, T* x, int64_t count) const {
    using enum GateFunction::Kind;
    const auto apply = [&](UnaryKind kind, double alpha = 0, double beta = 0) {
      unary_({kind, alpha, beta}, x, x, count);
    };
    if (op_.clip > 0 && which < 2) apply(UnaryKind::kClip, -op_.clip, op_.clip);
    const GateFunction f = op_.Function(direction_, which);
    switch (f.kind) {
      case kSigmoid:
        return apply(UnaryKind::kSigmoid);
      case kTanh:
        return apply(UnaryKind::kTanh);
      case kRelu:
        return apply(UnaryKind::kRelu);
      case kAffine:
        return apply(UnaryKind::kLinear, f.alpha, f.beta);
      case kLeakyRelu:
        return apply(UnaryKind::kLeakyRelu, f.alpha);
      case kThresholdedRelu:
        return std::replace_if(x, x + count, [&](T v) { return v < static_cast<T>(f.alpha); }, 0);
      case kScaledTanh:
        apply(UnaryKind::kLinear, f.beta);
        apply(UnaryKind::kTanh);
        return apply(UnaryKind::kLinear, f.alpha);
      case kHardSigmoid:
        return apply(UnaryKind::kHardSigmoid, f.alpha, f.beta);
      case kElu:
        return apply(UnaryKind::kElu, f.alpha);
      case kSoftsign:
        return ForEach(count, [=](int64_t i) { x[i] /= 1 + std::abs(x[i]); });
      case kSoftplus:
        return unary_(Softplus{}.Function(), x, x, count);
    }
  }

  void Step(int64_t t, T* projected) {
    const int64_t joint = op_.joint_gates() * units_;
    const auto* lengths = c_.num_inputs() > op_.lengths_input()
                              ? c_.input(op_.lengths_input()).template raw<int32_t>()
                              : nullptr;
    const auto for_each_sample = [&](const auto& body) {
      ParallelFor(batch_, GrainFor(2 * width_), [&](int64_t begin, int64_t end) {
        for (int64_t n = begin; n < end; ++n) body(n, projected + n * width_, hidden_ + n * units_);
      });
    };
    const auto add_sums = [&](int64_t n, T* gates) {
      ForEach(joint, [=, sums = sums_ + n * joint, own = biases_, more = biases_ + width_](
                         int64_t i) { gates[i] = (gates[i] + own[i]) + (sums[i] + more[i]); });
    };

    multiply_({Recurrent::kWeights, direction_, 0, op_.joint_gates()}, hidden_, batch_, sums_);
    if (op_.cell == Cell::kGru) {
      for_each_sample([&](int64_t n, T* gates, const T* hidden) {
        add_sums(n, gates);
        Activate(0, gates, joint);
        ForEach(units_, [=, to = reset_ + n * units_, reset = gates + units_](int64_t i) {
          to[i] = reset[i] * hidden[i];
        });
      });
      multiply_({Recurrent::kWeights, direction_, 2, 1}, op_.linear_before_reset ? hidden_ : reset_,
                batch_, past_);
    }
    T* y = c_.output(0).template mutable_raw<T>() +
           (t * op_.directions() + direction_) * batch_ * units_;
    for_each_sample([&](int64_t n, T* gates, T* hidden) {
      if (lengths != nullptr && t >= lengths[n])
        return void(std::fill_n(y + n * units_, units_, 0));
      if (op_.cell != Cell::kGru) add_sums(n, gates);
      if (op_.cell == Cell::kGru) {
        FinishGru(gates, past_ + n * units_, hidden);
      } else if (op_.cell == Cell::kLstm) {
        FinishLstm(gates, cell_ + n * units_, hidden);
      } else {
        Activate(0, gates, units_);
        std::copy_n(gates, units_, hidden);
      }
      std::copy_n(hidden, units_, y + n * units_);
    });
  }

  void FinishGru(T* gates, const T* past, T* hidden) const {
    const T* update = gates;
    const T* reset = gates + units_;
    T* candidate = gates + 2 * units_;
    const T* own = biases_ + 2 * units_;
    const T* more = own + width_;
    if (op_.linear_before_reset) {
      ForEach(units_, [=](int64_t i) { candidate[i] += own[i] + reset[i] * (past[i] + more[i]); });
    } else {
      ForEach(units_, [=](int64_t i) { candidate[i] += own[i] + (past[i] + more[i]); });
    }
    Activate(1, candidate, units_);
    ForEach(units_,
            [=](int64_t i) { hidden[i] = candidate[i] + update[i] * (hidden[i] - candidate[i]); });
  }

  void FinishLstm(T* gates, T* cell, T* hidden) const {
    const T* entering = gates;
    const T* output = gates + units_;
    T* forget = gates + 2 * units_;
    T* candidate = gates + 3 * units_;
    // The peepholes read the current cell state, which for the output gate is the new one.
    const auto activate_with_peepholes = [&](int64_t gate) {
      const T* weights =
          c_.input(Recurrent::kPeepholes).template raw<T>() + (3 * direction_ + gate) * units_;
      T* sums = gates + gate * units_;
      ForEach(units_, [=](int64_t i) { sums[i] += weights[i] * cell[i]; });
      Activate(0, sums, units_);
    };
    if (op_.has_peepholes) {
      activate_with_peepholes(0);
      activate_with_peepholes(2);
    } else {
      Activate(0, gates, 3 * units_);
    }
    if (op_.couples_gates) ForEach(units_, [=](int64_t i) { forget[i] = 1 - entering[i]; });
    Activate(1, candidate, units_);
    ForEach(units_, [=](int64_t i) {
      hidden[i] = cell[i] = forget[i] * cell[i] + entering[i] * candidate[i];
    });
    if (op_.has_peepholes) activate_with_peepholes(1);
    Activate(2, hidden, units_);
    ForEach(units_, [=](int64_t i) { hidden[i] *= output[i]; });
  }

  const Recurrent& op_;
  ExecutionContext& c_;
  GateProduct<T> multiply_;
  UnaryLoop unary_ = SimdUnary(DTypeOf<T>());
  int direction_;
  int64_t batch_;
  int64_t units_;
  int64_t width_;  // This counts the units of all gates.
  T* hidden_;
  T* cell_;
  const T* biases_;
  // These are in scratch memory, and have a row for each sample. The last has one for each step
  // too.
  T* sums_;
  T* reset_;  // A GRU keeps its reset state here, and that state's product in `past_`.
  T* past_;
  T* projected_;
};

}  // namespace

int64_t RowsPerChunk(const Dims& x) {
  // This many rows use each weight often enough, and their results still fit a cache.
  constexpr int64_t kRows = 192;
  return std::clamp<int64_t>(kRows / x[1], 1, std::max<int64_t>(x[0], 1)) * x[1];
}

int64_t RecurrenceScratchBytes(const Recurrent& op, const PrepareContext& p) {
  const TensorDesc& x = p.input(Recurrent::kX);
  const int64_t rows = x.dims[1] * (op.joint_gates() + 2) + RowsPerChunk(x.dims) * op.gates();
  return rows * p.output(1).dims[2] * SizeOf(x.dtype);
}

template <class T>
void RunRecurrence(const Recurrent& op, ExecutionContext& c, GateProduct<T> multiply) {
  const Dims& x = c.input(Recurrent::kX).dims();
  for (int64_t n = 0; c.num_inputs() > op.lengths_input() && n < x[1]; ++n) {
    const int32_t length = c.input(op.lengths_input()).raw<int32_t>()[n];
    OARLOCK_ENFORCE(length >= 0 && length <= x[0], "sample ", n, " has the length ", length,
                    ", but there are ", x[0], " steps");
  }
  for (int d = 0; d < op.directions(); ++d) Recurrence<T>(op, c, multiply, d).Run();
}

template decltype(RunRecurrence<float>) RunRecurrence<float>;
template decltype(RunRecurrence<double>) RunRecurrence<double>;

}  // namespace oarlock::internal::kernels
