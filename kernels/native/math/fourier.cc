// The kernel for the discrete Fourier transform, which runs Eigen's FFT in f64.

#include <algorithm>
#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "oarlock/framework/ops/math/linear_algebra.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// The forward transform of one length, for one thread.
//
// An FFT takes time in proportion to the length's largest prime factor. Where that is large,
// Bluestein's algorithm turns the transform into a convolution with a chirp, which is done by FFTs
// whose length is a power of two.
class FourierTransform {
 public:
  using Complex = std::complex<double>;

  explicit FourierTransform(int64_t length) : length_(length), values_(length), spectrum_(length) {
    constexpr int64_t kLargestRadix = 31;
    int64_t rest = length;
    for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
      while (rest % radix == 0) rest /= radix;
    }
    if (rest == 1) return;
    const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1));
    values_.assign(padded, 0);
    spectrum_.resize(padded);
    filter_.resize(padded);
    for (int64_t i = 0; i < length; ++i) {
      const auto turn = static_cast<double>(i * i % (2 * length)) / static_cast<double>(length);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * turn));
      values_[i] = values_[(padded - i) % padded] = std::conj(chirp_[i]);
    }
    fft_.fwd(filter_.data(), values_.data(), padded);
  }

  // The caller writes the signal here.
  Complex* values() { return values_.data(); }

  const Complex* Run() {
    if (length_ == 1) return values_.data();  // Eigen cannot transform a single point.
    if (chirp_.empty()) {
      fft_.fwd(spectrum_.data(), values_.data(), length_);
      return spectrum_.data();
    }
    const auto padded = std::ssize(values_);
    for (int64_t i = 0; i < padded; ++i) values_[i] = i < length_ ? values_[i] * chirp_[i] : 0;
    fft_.fwd(spectrum_.data(), values_.data(), padded);
    for (int64_t i = 0; i < padded; ++i) spectrum_[i] *= filter_[i];
    fft_.inv(values_.data(), spectrum_.data(), padded);
    for (int64_t i = 0; i < length_; ++i) values_[i] *= chirp_[i];
    return values_.data();
  }

 private:
  int64_t length_;
  Eigen::FFT<double> fft_;
  std::vector<Complex> values_;
  std::vector<Complex> spectrum_;
  std::vector<Complex> chirp_;   // It is empty unless Bluestein's algorithm is used.
  std::vector<Complex> filter_;  // This is the spectrum of the chirp's conjugate.
};

Prepared PrepareFourier(const Fourier& op, PrepareContext& p) {
  const int64_t length = p.input(0).dims[p.input(0).rank() - 2];
  // The inverse transform is the forward one between two conjugations.
  const double sign = op.inverse ? -1 : 1;
  const double scale = op.inverse ? 1 / static_cast<double>(length) : 1;
  return Prepared(p).MayAlias(0, 0).Run([=](ExecutionContext& c) {
    ParallelFor(c.input(0).size() / length / 2, GrainFor(16 * length),
                [&](int64_t begin, int64_t end) {
                  FourierTransform transform(length);
                  FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
                    for (int64_t line = begin; line < end; ++line) {
                      const T* x = c.input(0).raw<T>() + line * length * 2;
                      T* y = c.output(0).mutable_raw<T>() + line * length * 2;
                      for (int64_t i = 0; i < length; ++i)
                        transform.values()[i] = {x[2 * i], sign * x[2 * i + 1]};
                      const double lift =
                          op.lifts_zeros ? 0x1p-60 * Read(x, 2 * length).abs().maxCoeff() : 0;
                      const FourierTransform::Complex* spectrum = transform.Run();
                      for (int64_t i = 0; i < length; ++i) {
                        y[2 * i] = static_cast<T>(scale * spectrum[i].real());
                        y[2 * i + 1] = static_cast<T>(scale * sign * spectrum[i].imag());
                        if (op.lifts_zeros && y[2 * i + 1] == 0)
                          y[2 * i + 1] = static_cast<T>(lift);
                      }
                    }
                  });
                });
  });
}

}  // namespace

void RegisterFourier(Registry& registry) {
  AddKernel<Fourier>(registry, "fft", FloatTypes::DTypes(), PrepareFourier);
}

}  // namespace oarlock::internal::kernels::native
