// Tests the kernels of linear algebra, Fourier transforms, linear attention, counting and packed
// storage.

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <numeric>

#include "oarlock/framework/ops/math/euclidean_norm.h"
#include "oarlock/framework/ops/math/linear_algebra.h"
#include "oarlock/framework/ops/nn/filters.h"
#include "oarlock/framework/ops/nn/linear_attention.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/ops/quantized/codes.h"
#include "oarlock/framework/ops/quantized/gguf.h"
#include "oarlock/framework/ops/tensor/counting.h"
#include "oarlock/kernels/backend_names.h"
#include "oarlock/tests/harness/op_test.h"

namespace oarlock::test {
namespace {

namespace ops = oarlock::internal;

OARLOCK_OP_TESTS(NearZero, test) {
  test(ops::Expm1{}).Shapes({{2, 17, 3}}).Reference(Elementwise([](double x) {
    return std::exp(x) - 1;
  }));
  test(ops::Log1p{}).Shapes({{2, 17, 3}}).Range(0, -0.9, 3).Reference(Elementwise([](double x) {
    return std::log(1 + x);
  }));
}

OARLOCK_OP_TESTS(EuclideanNorm, test) {
  // The squares of the second range overflow f32.
  for (const double most : {2.0, 1e30}) {
    test(ops::EuclideanNorm{{1}, true})
        .Shapes({{2, 17, 3}, {3, 40, 1}, {2, 0, 3}})
        .Range(0, -most, most)
        .Reference([](const Arrays& in) {
          const Dims& dims = in[0].dims;
          return Array::Generate({dims[0], 1, dims[2]}, [&](const Dims& i) {
            double norm = 0;
            for (int64_t k = 0; k < dims[1]; ++k) norm = std::hypot(norm, in[0]({i[0], k, i[2]}));
            return norm;
          });
        });
  }
}

OARLOCK_OP_TESTS(SumFilters, test) {
  test(ops::SumFilters{{1, 0, 2, 1}})
      .Case({{6, 3, 3, 4}, {6, 3, 2, 3}, {6}})
      .Reference([](const Arrays& in) {
        return Array::Generate(in[0].dims, [&](const Dims& i) {
          const double inner = i[2] >= 1 && i[3] < 3 ? in[1]({i[0], i[1], i[2] - 1, i[3]}) : 0;
          const double diagonal =
              i[0] % 3 == i[1] && i[2] == 2 && i[3] == 1 ? in[2].values[i[0]] : 0;
          return in[0](i) + inner + diagonal;
        });
      });
}

OARLOCK_OP_TESTS(LogCumSumExp, test) {
  test(ops::LogCumSumExp{1})
      .Shapes({{2, 9, 3}})
      .Range(0, -200, 200)
      .Reference([](const Arrays& in) {
        return Array::Generate(in[0].dims, [&](Dims at) {
          double sum = 0;
          for (; at[1] >= 0; --at[1]) sum += std::exp(in[0](at));
          return std::log(sum);
        });
      });
}

// This is Leibniz's sum over all permutations.
OARLOCK_OP_TESTS(Determinant, test) {
  test(ops::Determinant{})
      .Shapes({{3, 4, 4}, {2, 1, 1}, {2, 0, 0}})
      .Reference([](const Arrays& in) {
        return Array::Generate({in[0].dims[0]}, [&](const Dims& at) {
          Dims order = Dims::Iota(static_cast<int>(in[0].dims[1]));
          double sum = 0;
          do {
            double term = 1;
            for (int i = 0; i < order.size(); ++i) {
              term *= in[0]({at[0], i, order[i]});
              for (int j = 0; j < i; ++j) term *= order[j] > order[i] ? -1 : 1;
            }
            sum += term;
          } while (std::next_permutation(order.begin(), order.end()));
          return sum;
        });
      });
}

OARLOCK_OP_TESTS(GroupedMatmul, test) {
  test(ops::GroupedMatmul{})
      .Case({{5, 7}, {3, 7, 130}, {5, 2}})
      .Case({{200, 2}, {3, 2, 2}, {200, 2}})
      .Case({{2, 0}, {3, 0, 2}, {2, 1}})
      .Range(2, 0, 2)
      .InputDType(2, DType::kI64)
      .Reference([](const Arrays& in) {
        return Array::Generate(ops::Concatenate(in[2].dims, {in[1].dims[2]}), [&](const Dims& at) {
          double sum = 0;
          for (int64_t k = 0; k < in[0].dims[1]; ++k)
            sum += in[0]({at[0], k}) * in[1]({std::llround(in[2]({at[0], at[1]})), k, at[2]});
          return sum;
        });
      });
}

// 37 is a prime that takes Bluestein's algorithm.
OARLOCK_OP_TESTS(Fourier, test) {
  for (const ops::Fourier& op :
       {ops::Fourier{}, ops::Fourier{.inverse = true}, ops::Fourier{.lifts_zeros = true}}) {
    test(op).Shapes({{3, 20, 2}, {2, 37, 2}, {2, 1, 2}}).Reference([op](const Arrays& in) {
      const auto length = static_cast<double>(in[0].dims[1]);
      return Array::Generate(in[0].dims, [&](const Dims& at) {
        std::complex<double> sum;
        for (int64_t i = 0; i < in[0].dims[1]; ++i) {
          const double angle =
              (op.inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i * at[1]) / length;
          sum += std::complex(in[0]({at[0], i, 0}), in[0]({at[0], i, 1})) *
                 std::polar(op.inverse ? 1 / length : 1, angle);
        }
        return at[2] == 0 ? sum.real() : sum.imag();
      });
    });
  }
}

OARLOCK_OP_TESTS(LinearAttention, test) {
  for (const bool flag : {false, true}) {
    test(ops::LinearAttention{flag, flag})
        .Case({{2, 3, 4, 3}, {2, 3, 2, 3}, {2, 3, 2, 5}, {2, 2, 3, 5}, {2, 3, 2, 3}, {2, 3, 2}})
        .Range(1, -1, 1)
        .Range(4, 0, 1)
        .Range(5, 0, 1)
        .ReferenceMany([flag](const Arrays& in) {
          Arrays out = {Array::Zeros({2, 3, 4, 5}), in[3],
                        Array::Zeros({2, flag ? 3 : 0, 2, 3, 5})};
          // Each column of a state goes its own way.
          ForEachIndex({2, 2, 5, 3}, [&](const Dims& i) {
            const auto [sample, head, column, step] = std::tuple(i[0], i[1], i[2], i[3]);
            const auto state = [&](int64_t row) -> double& {
              return out[1]({i[0], i[1], row, i[2]});
            };
            double recalled = 0;
            for (int64_t row = 0; row < 3; ++row)
              recalled += (state(row) *= in[4]({sample, step, head, row})) *
                          in[1]({sample, step, head, row});
            const double value = in[2]({sample, step, head, column});
            const double update = flag ? in[5]({sample, step, head}) * (value - recalled) : value;
            for (int64_t row = 0; row < 3; ++row) {
              state(row) += in[1]({sample, step, head, row}) * update;
              if (flag) out[2]({sample, step, head, row, column}) = state(row);
              for (const int64_t query : {2 * head, 2 * head + 1})
                out[0]({sample, step, query, column}) +=
                    in[0]({sample, step, query, row}) * state(row);
            }
          });
          return out;
        });
  }
}

OARLOCK_OP_TESTS(UniqueRows, test) {
  for (const bool sorted : {false, true}) {
    test(ops::UniqueRows{sorted})
        .Shapes({{14, 2}, {0, 2}})
        .Range(0, 0, 2)
        .Adjust([](Arrays& in) {
          for (double& x : in[0].values) x = std::round(x);
        })
        .ReferenceMany([sorted](const Arrays& in) {
          const int64_t rows = in[0].dims[0];
          std::map<std::pair<double, double>, std::vector<int64_t>> places;
          for (int64_t i = 0; i < rows; ++i) places[{in[0]({i, 0}), in[0]({i, 1})}].push_back(i);
          std::vector<std::vector<int64_t>> groups;
          groups.reserve(places.size());
          for (const auto& entry : places) groups.push_back(entry.second);
          if (!sorted) std::ranges::sort(groups);
          Arrays out(3, Array::Zeros({rows}));
          for (int64_t i = 0; i < std::ssize(groups); ++i) {
            out[0]({i}) = static_cast<double>(groups[i][0]);
            for (const int64_t place : groups[i]) out[1]({place}) = static_cast<double>(i);
            out[2]({i}) = static_cast<double>(groups[i].size());
          }
          out.push_back({{}, {static_cast<double>(groups.size())}});
          return out;
        });
  }
}

// The pool has the 1-gram (1), and the 2-grams (1, 2) and (0, 0).
OARLOCK_OP_TESTS(CountNgrams, test) {
  test(ops::CountNgrams{{1, 1, 2, 0, 0}, {0, 1}, {3, 0, 1}, 1, 2, 1})
      .Shapes({{3, 20}})
      .Range(0, 0, 2)
      .Reference([](const Arrays& in) {
        Array y = Array::Zeros({3, 4});
        ForEachIndex(in[0].dims, [&](const Dims& at) {
          if (in[0](at) == 1) ++y({at[0], 3});
          for (int64_t next = at[1] + 1; next < std::min<int64_t>(at[1] + 3, 20); ++next) {
            if (in[0](at) == 1 && in[0]({at[0], next}) == 2) ++y({at[0], 0});
            if (in[0](at) == 0 && in[0]({at[0], next}) == 0) ++y({at[0], 1});
          }
        });
        return y;
      });
}

// Returns a bit of the stream that the last axis holds, in fields of `width` bits.
int64_t StreamBit(const Array& fields, int64_t row, int width, int64_t bit) {
  return bit / width < fields.dims[1]
             ? std::llround(fields({row, bit / width})) >> (bit % width) & 1
             : 0;
}

ReferenceFunction Regrouped(int from, int to, int64_t count) {
  return [=](const Arrays& in) {
    return Array::Generate({in[0].dims[0], count}, [&](const Dims& at) {
      int64_t field = 0;
      for (int bit = 0; bit < to; ++bit)
        field |= StreamBit(in[0], at[0], from, at[1] * to + bit) << bit;
      return field;
    });
  };
}

OARLOCK_OP_TESTS(Codes, test) {
  test(ops::PackCodes{{32}}).Shapes({{3, 11}}).Range(0, 0, 31).Reference(Regrouped(5, 8, 7));
  test(ops::PackCodes{{8}, DType::kU32})
      .Shapes({{3, 11}})
      .Range(0, 0, 7)
      .Reference(Regrouped(3, 32, 2));
  // Twenty octal digits make a group of 60 bits, which is the same stream.
  test(ops::PackCodes{{8, 20}}).Shapes({{2, 33}}).Range(0, 0, 7).Reference(Regrouped(3, 8, 15));
  // One word has three codes of 2 bits, whatever its size.
  test(ops::UnpackCodes{{4}, 3}).Shapes({{5, 1}}).Range(0, 0, 255).Reference(Regrouped(8, 2, 3));
  test(ops::UnpackCodes{{8, 20}, 21})
      .Shapes({{2, 15}})
      .Range(0, 0, 255)
      .InputDType(0, DType::kU8)
      .Reference(Regrouped(8, 3, 21));
}

// The hosts' tests compare every format with ONNX's reference.
OARLOCK_OP_TESTS(DecodeGguf, test) {
  const auto scale_by_half = [](Arrays& in) {
    for (int64_t block = 0; block < 3; ++block)
      std::tie(in[0]({block, 0}), in[0]({block, 1})) = std::pair(0, 0x38);
  };
  test(ops::DecodeGguf{"q4_0"})
      .Shapes({{3, 18}})
      .Range(0, 0, 255)
      .Adjust(scale_by_half)
      .Reference([](const Arrays& in) {
        return Array::Generate({3, 32}, [&](const Dims& at) {
          const double byte = in[0]({at[0], 2 + at[1] % 16});
          return ((at[1] < 16 ? std::fmod(byte, 16) : std::floor(byte / 16)) - 8) / 2;
        });
      });
}

OARLOCK_OP_TESTS(StorageCasts, test) {
  // Each of these lists has the magnitudes of the type, with the even codes at the even places.
  const auto nearest_of = [](const std::vector<double>& levels) {
    return Elementwise([levels](double x) {
      size_t best = 0;
      for (size_t i = 1; i < levels.size(); ++i) {
        const double gain =
            std::abs(std::abs(x) - levels[best]) - std::abs(std::abs(x) - levels[i]);
        if (gain > 0 || (gain == 0 && i % 2 == 0)) best = i;
      }
      return std::copysign(levels[best], x);
    });
  };
  const auto add = [&](const ops::CastToStorage& op) -> OpTest& {
    // A source of another kind is cast first, and so does not reach the kernel as it is.
    return test(op).Shapes({{2, 17, 3}}).MayDecline(kNativeBackend);
  };
  add({DType::kF4E2M1}).Range(0, -8, 8).Reference(nearest_of({0, 0.5, 1, 1.5, 2, 3, 4, 6}));
  add({DType::kF8E5M2}).Range(0, 2, 9).Reference(nearest_of({2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 10}));
  add({DType::kF8E8M0}).Range(0, 1, 100).Reference(Elementwise([](double x) {
    return std::exp2(std::ceil(std::log2(x)));
  }));
  add({DType::kI4}).Range(0, 0, 40).Reference(Elementwise([](double x) {
    return std::fmod(std::trunc(x) + 8, 16) - 8;
  }));
  test(ops::BitCast{DType::kU8})
      .Shapes({{2, 17, 3}})
      .Range(0, -128, 127)
      .InputDType(0, DType::kI8)
      .Reference(Elementwise([](double x) { return x < 0 ? x + 256 : x; }));
}

}  // namespace

}  // namespace oarlock::test
