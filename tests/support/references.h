// Naive reference implementations that several suites share.

#ifndef OARLOCK_TESTS_SUPPORT_REFERENCES_H_
#define OARLOCK_TESTS_SUPPORT_REFERENCES_H_

#include "oarlock/tests/support/support.h"

namespace oarlock::test {

// Returns element i of a per-axis attribute, or `fallback` if the attribute is empty.
inline int64_t Or(const Dims& values, int i, int64_t fallback) {
  return values.empty() ? fallback : values[i];
}

// Adapts a channels-first reference to the given data format.
inline ReferenceFunction InFormat(DataFormat format, const ReferenceFunction& reference) {
  if (format == DataFormat::kNCHW) return reference;
  return [reference](Arrays in) {
    const int rank = in[0].dims.size();
    Dims first = {0, rank - 1};
    Dims last = {0};
    for (int axis = 1; axis < rank - 1; ++axis) {
      first.push_back(axis);
      last.push_back(axis + 1);
    }
    last.push_back(1);
    in[0] = in[0].Transposed(first);
    return reference(in).Transposed(last);
  };
}

// The pads must be empty, or list both sides of every axis.
inline Array NaiveConv(const Conv& op, const Arrays& in) {
  const Array& x = in[0];
  const Array& w = in[1];
  const int rank = x.dims.size() - 2;
  Dims dims = {x.dims[0], w.dims[0]};
  for (int i = 0; i < rank; ++i) {
    const int64_t padded = x.dims[2 + i] + Or(op.pads, i, 0) + Or(op.pads, rank + i, 0);
    dims.push_back(
        (padded - (w.dims[2 + i] - 1) * Or(op.dilations, i, 1) - 1) / Or(op.strides, i, 1) + 1);
  }
  Dims taps = w.dims;
  taps[0] = 1;
  return Array::Generate(dims, [&](const Dims& out) {
    double sum = in.size() == 3 ? in[2]({out[1]}) : 0;
    ForEachIndex(taps, [&](Dims tap) {
      tap[0] = out[1];
      Dims from = out;
      from[1] = out[1] / (w.dims[0] / op.groups) * w.dims[1] + tap[1];
      for (int i = 0; i < rank; ++i) {
        from[2 + i] = out[2 + i] * Or(op.strides, i, 1) + tap[2 + i] * Or(op.dilations, i, 1) -
                      Or(op.pads, i, 0);
        if (from[2 + i] < 0 || from[2 + i] >= x.dims[2 + i]) return;
      }
      sum += x(from) * w(tap);
    });
    return sum;
  });
}

inline Array NaiveConvTranspose(const ConvTranspose& op, const Arrays& in) {
  const Array& x = in[0];
  const Array& w = in[1];
  const int rank = x.dims.size() - 2;
  Dims dims = {x.dims[0], w.dims[1] * op.groups};
  for (int i = 0; i < rank; ++i) {
    dims.push_back((x.dims[2 + i] - 1) * Or(op.strides, i, 1) +
                   (w.dims[2 + i] - 1) * Or(op.dilations, i, 1) + 1 + Or(op.output_padding, i, 0) -
                   Or(op.pads, i, 0) - Or(op.pads, rank + i, 0));
  }
  Array y =
      Array::Generate(dims, [&](const Dims& i) { return in.size() == 3 ? in[2]({i[1]}) : 0; });
  Dims taps = w.dims;
  taps[0] = 1;
  ForEachIndex(x.dims, [&](const Dims& from) {
    ForEachIndex(taps, [&](Dims tap) {
      tap[0] = from[1];
      Dims to = from;
      to[1] = from[1] / (w.dims[0] / op.groups) * w.dims[1] + tap[1];
      for (int i = 0; i < rank; ++i) {
        to[2 + i] = from[2 + i] * Or(op.strides, i, 1) + tap[2 + i] * Or(op.dilations, i, 1) -
                    Or(op.pads, i, 0);
        if (to[2 + i] < 0 || to[2 + i] >= dims[2 + i]) return;
      }
      y(to) += x(from) * w(tap);
    });
  });
  return y;
}

// Both operands must have rank 2 or more.
inline Array NaiveMatmul(const Arrays& in) {
  const int rank = std::max(in[0].dims.size(), in[1].dims.size());
  const Array x = in[0].WithRank(rank);
  const Array y = in[1].WithRank(rank);
  Dims dims = x.dims;
  for (int axis = 0; axis < rank - 2; ++axis)
    dims[axis] = dims[axis] == 1 ? y.dims[axis] : dims[axis];
  dims[rank - 1] = y.dims.back();
  return Array::Generate(dims, [&](const Dims& index) {
    Dims left = index;
    Dims right = index;
    double sum = 0;
    for (int64_t k = 0; k < x.dims.back(); ++k) {
      left[rank - 1] = right[rank - 2] = k;
      sum += x(left) * y(right);
    }
    return sum;
  });
}

inline Array NaiveConcat(int axis, const Arrays& in) {
  Dims dims = in[0].dims;
  for (size_t i = 1; i < in.size(); ++i) dims[axis] += in[i].dims[axis];
  return Array::Generate(dims, [&](Dims index) {
    size_t i = 0;
    while (index[axis] >= in[i].dims[axis]) index[axis] -= in[i++].dims[axis];
    return in[i](index);
  });
}

inline Array Naive(const Conv& op, const Arrays& in) { return NaiveConv(op, in); }
inline Array Naive(const ConvTranspose& op, const Arrays& in) { return NaiveConvTranspose(op, in); }
inline Array Naive(const Matmul&, const Arrays& in) { return NaiveMatmul(in); }

enum class Fold : uint8_t { kSum, kMean, kMax, kMin, kProd };

inline Array NaiveReduce(const Array& x, const Dims& axes, bool keep_dims, Fold fold) {
  Dims kept = x.dims;
  Dims squeezed;
  double count = 1;
  for (int axis = 0; axis < kept.size(); ++axis) {
    if (axes.empty() || axes.Contains(axis) || axes.Contains(axis - kept.size())) {
      count *= static_cast<double>(std::exchange(kept[axis], 1));
    } else {
      squeezed.push_back(kept[axis]);
    }
  }
  Array result =
      Full(kept, std::array<double, 5>{0, 0, -HUGE_VAL, HUGE_VAL, 1}[static_cast<size_t>(fold)]);
  ForEachIndex(x.dims, [&](const Dims& i) {
    const double a = result(i);
    const double b = x(i);
    result(i) =
        std::array{a + b, a + b, std::max(a, b), std::min(a, b), a * b}[static_cast<size_t>(fold)];
  });
  for (double& value : result.values) value /= fold == Fold::kMean ? count : 1;
  return {keep_dims ? kept : squeezed, result.values};
}

// Returns the sums of term(index) along `axis`, which has size 1 in the result.
inline Array RowSums(Dims dims, int axis, const std::function<double(const Dims&)>& term) {
  const Dims whole = dims;
  if (!dims.empty()) dims[axis < 0 ? axis + dims.size() : axis] = 1;
  Array sums = Array::Zeros(dims);
  ForEachIndex(whole, [&](const Dims& index) { sums(index) += term(index); });
  return sums;
}

inline Array NaiveSoftmax(const Array& x, int axis, bool log) {
  const Array sums = RowSums(x.dims, axis, [&](const Dims& i) { return std::exp(x(i)); });
  return Array::Generate(x.dims, [&](const Dims& i) {
    return log ? std::log(std::exp(x(i)) / sums(i)) : std::exp(x(i)) / sums(i);
  });
}

inline Array Rectified(const Array& x) {
  return Elementwise([](double y) { return std::max(y, 0.0); })({x});
}

// Its epsilon is 0.01.
inline Array NaiveGroupNorm(int64_t groups, const Arrays& in) {
  const Array& x = in[0];
  const auto length = std::ssize(x.values) / x.dims[0] / groups;
  const Array rows{{x.dims[0] * groups, length}, x.values};
  const Array centred =
      Broadcasting(std::minus<>())({rows, NaiveReduce(rows, {1}, true, Fold::kMean)});
  const Array variance =
      NaiveReduce(Broadcasting(std::multiplies<>())({centred, centred}), {1}, true, Fold::kMean);
  const Array unit{x.dims, Broadcasting([](double d, double v) { return d / std::sqrt(v + 0.01); })(
                               {centred, variance})
                               .values};
  return Array::Generate(x.dims, [&](const Dims& i) {
    return unit(i) * (in.size() > 1 ? in[1].values[i[1]] : 1) +
           (in.size() > 2 ? in[2].values[i[1]] : 0);
  });
}

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_SUPPORT_REFERENCES_H_
