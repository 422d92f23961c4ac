// The kernel for activations and other unary functions.

#include "oarlock/framework/ops/math/activation.h"

#include <algorithm>
#include <type_traits>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

using SignedTypes = Types<int8_t, int16_t, int32_t, int64_t>;

// Computes relu, abs or sign on signed integers. The lowest value is its own absolute value, as in
// NumPy.
template <class T>
void IntegerLoop(const Unary& function, const void* x_data, void* y_data, int64_t count) {
  const T* x = static_cast<const T*>(x_data);
  T* y = static_cast<T*>(y_data);
  if (function.kind == UnaryKind::kSign) {
    std::transform(x, x + count, y, [](T value) { return std::clamp<T>(value, -1, 1); });
    return;
  }
  using Unsigned = std::make_unsigned_t<T>;
  // A negative value is negated and then masked: abs keeps all its bits, and relu keeps none.
  const Unsigned keep = function.kind == UnaryKind::kAbs ? ~Unsigned{0} : 0;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    y[i] = x[i] < 0 ? static_cast<T>((0 - static_cast<Unsigned>(x[i])) & keep) : x[i];
  }
}

Prepared PrepareUnary(const Unary& function, PrepareContext& p) {
  const DType dtype = p.input(0).dtype;
  UnaryLoop loop = nullptr;
  if (IsFloat(dtype)) {
    loop = SimdUnary(dtype);
  } else {
    SignedTypes::Dispatch(dtype, [&]<class T>() { loop = IntegerLoop<T>; });
  }
  const Layout layout = DenseLike(p.input(0));
  const int64_t count = NumElements(p.input(0).dims);
  const int64_t size = SizeOf(dtype);
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .MayAlias(0, 0)
      .Implementation(IsFloat(dtype) ? SimdName() : "")
      .Run([=](ExecutionContext& c) {
        const std::byte* x = c.input(0).raw();
        std::byte* y = c.output(0).mutable_raw();
        ParallelFor(count, GrainFor(1), [&](int64_t begin, int64_t end) {
          loop(function, x + begin * size, y + begin * size, end - begin);
        });
      });
}

}  // namespace

void RegisterActivations(Registry& registry) {
  ActivationOps::ForEach([&]<class T>() {
    std::vector<DType> dtypes = FloatTypes::DTypes();
    if (std::is_same_v<T, Relu> || std::is_same_v<T, Abs> || std::is_same_v<T, Sign>) {
      for (const DType dtype : SignedTypes::DTypes()) dtypes.push_back(dtype);
    }
    AddKernel<T>(registry, "activation", dtypes,
                 [](const T& op, PrepareContext& p) { return PrepareUnary(op.Function(), p); });
  });
}

}  // namespace oarlock::internal::kernels::native
