// The kernels for batch normalisation: inference, training and the gradient. Each is built from two
// kinds of pass over x, one that sums each channel and one that applies a per-channel affine map.

#include "oarlock/framework/ops/nn/batch_norm.h"

#include <algorithm>
#include <utility>

#include "oarlock/framework/ops/family.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Views a dense tensor as contiguous rows. If the channels are innermost, a row runs across all of
// them. Otherwise a row lies within one channel.
struct ChannelRows {
  AxisSplit split;
  int threads;

  bool across() const { return split.inner == 1; }
  int64_t width() const { return across() ? split.length : split.inner; }
  int64_t rows() const { return across() ? split.outer : split.outer * split.length; }
  // The scratch memory holds two sums for each channel and worker, followed by the four per-channel
  // vectors of Passes.
  int64_t totals_bytes() const { return Totals::Bytes(threads, 2 * split.length); }
  int64_t scratch_bytes() const { return totals_bytes() + 4 * split.length * sizeof(double); }
};

// Runs the passes over x, which is input 0. The caller sets the four public vectors between passes.
template <class T>
class Passes {
 public:
  Passes(const ChannelRows& rows, ExecutionContext& c)
      : centre(Vector(rows, c, 0)),
        gain(Vector(rows, c, 1)),
        bias(Vector(rows, c, 2)),
        factor(Vector(rows, c, 3)),
        rows_(rows),
        c_(c) {}

  // Sets output 0 to (x - centre) * gain + bias, and adds dy * factor if dy is given.
  void Apply(const T* dy = nullptr) const {
    const int64_t width = rows_.width();
    ParallelFor(rows_.rows(), GrainFor(width), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const auto x = Read(c_.input(0).raw<T>() + row * width, width);
        auto y = Write(c_.output(0).mutable_raw<T>() + row * width, width);
        const auto apply = [&](const auto& of) {
          if (dy == nullptr) {
            y = (x - of(centre)) * of(gain) + of(bias);
          } else {
            y = (x - of(centre)) * of(gain) + of(bias) + Read(dy + row * width, width) * of(factor);
          }
        };
        rows_.across() ? apply([](const auto& vector) { return vector; })
                       : apply([&](const auto& vector) { return vector[row % centre.size()]; });
      }
    });
  }

  // Returns each channel's sums of u and of u * (x - centre), where u is dy if that is given and x
  // - centre otherwise.
  auto Sums(const T* dy = nullptr) const {
    const int64_t channels = centre.size();
    const Totals totals(c_.scratch<double>(), rows_.threads, 2 * channels);
    ParallelFor(rows_.rows(), GrainFor(rows_.width()), [&](int64_t begin, int64_t end, int worker) {
      double* sums = totals.Of(worker).data();
      rows_.across() ? SumAcross(dy, begin, end, sums) : SumWithin(dy, begin, end, sums);
    });
    const double* sums = totals.Sum().data();
    return std::pair(Read(sums, channels), Read(sums + channels, channels));
  }

  Eigen::Map<Eigen::ArrayX<T>> centre, gain, bias, factor;

 private:
  static auto Vector(const ChannelRows& rows, ExecutionContext& c, int i) {
    const int64_t first = rows.totals_bytes() / sizeof(T);
    return Write(c.scratch<T>() + first + i * rows.split.length, rows.split.length);
  }

  void SumWithin(const T* dy, int64_t begin, int64_t end, double* sums) const {
    const int64_t width = rows_.width();
    for (int64_t row = begin; row < end; ++row) {
      const int64_t channel = row % centre.size();
      const auto centred = Read(c_.input(0).raw<T>() + row * width, width) - centre[channel];
      const auto add = [&](const auto& u) {
        sums[channel] += Total(u);
        sums[centre.size() + channel] += Total(u * centred);
      };
      dy != nullptr ? add(Read(dy + row * width, width)) : add(centred);
    }
  }

  // Sums 16 rows of 16 channels at a time in registers, and adds each such sum to the f64 totals.
  void SumAcross(const T* dy, int64_t begin, int64_t end, double* sums) const {
    constexpr int64_t kRows = 16;
    constexpr int kColumns = 16;
    const int64_t width = rows_.width();
    const T* x = c_.input(0).raw<T>();
    for (; begin < end; begin += kRows) {
      const auto add = [&]<int columns>(int64_t first) {
        using Lanes = Eigen::Array<T, columns, 1>;
        using Sum = Eigen::Map<Eigen::Array<double, columns, 1>>;
        Lanes plain = Lanes::Zero();
        Lanes moment = Lanes::Zero();
        for (int64_t at = begin * width + first; at < std::min(end, begin + kRows) * width;
             at += width) {
          const Lanes centred = Lanes::Map(x + at) - Lanes::Map(centre.data() + first);
          const Lanes u = dy != nullptr ? Lanes(Lanes::Map(dy + at)) : centred;
          plain += u;
          moment += u * centred;
        }
        Sum(sums + first) += plain.template cast<double>();
        Sum(sums + width + first) += moment.template cast<double>();
      };
      int64_t first = 0;
      for (; first + kColumns <= width; first += kColumns) add.template operator()<kColumns>(first);
      for (; first < width; ++first) add.template operator()<1>(first);
    }
  }

  const ChannelRows& rows_;
  ExecutionContext& c_;
};

double Samples(const ChannelRows& rows) {
  return static_cast<double>(rows.split.outer * rows.split.inner);
}

// Returns scale / sqrt(variance + epsilon) for each channel. The scale is input 1.
template <class T>
auto Gain(const Tensor& variance, double epsilon, ExecutionContext& c) {
  return Read<T>(c.input(1)) / (Read<T>(variance) + static_cast<T>(epsilon)).sqrt();
}

template <class T>
void Run(const BatchNorm& op, const ChannelRows& rows, ExecutionContext& c) {
  Passes<T> passes(rows, c);
  passes.centre = Read<T>(c.input(3));
  passes.gain = Gain<T>(c.input(4), op.epsilon, c);
  passes.bias = Read<T>(c.input(2));
  passes.Apply();
}

template <class T>
void Run(const BatchNormTraining& op, const ChannelRows& rows, ExecutionContext& c) {
  Passes<T> passes(rows, c);
  const double n = Samples(rows);
  passes.centre.setZero();
  passes.centre = (passes.Sums().first / n).template cast<T>();
  // The second pass measures from the rounded mean, so `rest / n` is the error of that mean.
  const auto [rest, squares] = passes.Sums();
  Write<T>(c.output(1)) = passes.centre + (rest / n).template cast<T>();
  Write<T>(c.output(2)) = (squares / n - (rest / n).square()).abs().template cast<T>();
  // That error is corrected in the bias. If the mean is far from 0, adding the error to the centre
  // would round it away again.
  passes.gain = Gain<T>(c.output(2), op.epsilon, c);
  passes.bias = Read<T>(c.input(2)) - (rest / n).template cast<T>() * passes.gain;
  passes.Apply();
}

template <class T>
void Run(const BatchNormTrainingGrad& op, const ChannelRows& rows, ExecutionContext& c) {
  Passes<T> passes(rows, c);
  const T* dy = c.input(1).raw<T>();
  passes.centre = Read<T>(c.input(3));
  const auto [total, moment] = passes.Sums(dy);
  const auto variance = Read<T>(c.input(4)).template cast<double>() + op.forward.epsilon;
  if (c.output(1).size() > 0) Write<T>(c.output(1)) = (moment / variance.sqrt()).template cast<T>();
  if (c.output(2).size() > 0) Write<T>(c.output(2)) = total.template cast<T>();
  if (c.output(0).size() == 0) return;
  passes.factor = Read<T>(c.input(2)) / variance.sqrt().template cast<T>();
  passes.gain = passes.factor * (moment / variance / -Samples(rows)).template cast<T>();
  passes.bias = passes.factor * (total / -Samples(rows)).template cast<T>();
  passes.Apply(dy);
}

template <class Op>
Prepared PrepareBatchNorm(const Op& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = SplittableLike(x, 1);
  ChannelRows rows{
      x.dims.Contains(0) ? AxisSplit{0, x.dims[1], 1} : SplitAround({x.dims, layout}, 1),
      p.threads()};
  // With a single channel, one long row is faster than many rows of one element.
  if (rows.split.length == 1 && rows.split.outer > rows.split.inner)
    std::swap(rows.split.outer, rows.split.inner);
  Prepared prepared(p);
  if (std::is_same_v<Op, BatchNormTrainingGrad>) prepared.Want(1, layout).MayAlias(0, 1);
  if (IsWanted(p.output(0))) prepared.Give(0, layout);
  return prepared.Want(0, layout)
      .MayAlias(0, 0)
      .Scratch(rows.scratch_bytes())
      .Run([op, rows](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { Run<T>(op, rows, c); });
      });
}

}  // namespace

void RegisterBatchNorm(Registry& registry) {
  Family<BatchNorm, BatchNormTraining, BatchNormTrainingGrad>::ForEach([&]<class T>() {
    AddKernel<T>(registry, "batch_norm", FloatTypes::DTypes(), PrepareBatchNorm<T>);
  });
}

}  // namespace oarlock::internal::kernels::native
