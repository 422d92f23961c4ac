// Implements the lowering and type inference of casts.

#include "oarlock/framework/ops/tensor/cast.h"

#include <array>

namespace oarlock {

// Kernels read a storage type only into the type that holds all its values, which is i8 or f32.
std::optional<Value> Cast::Lower(LowerBuilder& b) const {
  using namespace internal;
  const DType from = b.inputs()[0].dtype;
  if (from == dtype) return b.in(0);
  if (IsStorageType(dtype)) return b.Add(CastToStorage{dtype}, {b.in(0)});
  const DType holder = IsStorageInteger(from) ? DType::kI8 : DType::kF32;
  if (!IsStorageType(from) || dtype == holder) return std::nullopt;
  return b.Add(*this, {b.Add(Cast{holder}, {b.in(0)})});
}

namespace internal {

std::span<const EnumName<ExponentRounding>> NamesOf(ExponentRounding) {
  using enum ExponentRounding;
  static constexpr auto kNames = std::to_array<EnumName<ExponentRounding>>(
      {{"up", kUp}, {"down", kDown}, {"nearest", kNearest}});
  return kNames;
}

std::optional<Value> CastToStorage::Lower(LowerBuilder& b) const {
  const DType from = b.inputs()[0].dtype;
  const bool wraps = IsStorageInteger(dtype) && !IsFloat(from) && !IsStorageFloat(from);
  const DType source = wraps                                     ? DType::kU8
                       : from == DType::kF32 || SizeOf(from) < 4 ? DType::kF32
                                                                 : DType::kF64;
  if (from == source) return std::nullopt;
  return b.Add(*this, {b.Add(Cast{source}, {b.in(0)})});
}

TensorType CastToStorage::Infer(const TensorType& x) const {
  OARLOCK_ENFORCE(IsStorageType(dtype), dtype, " is not a storage type");
  return {dtype, x.dims};
}

TensorType BitCast::Infer(const TensorType& x) const {
  OARLOCK_ENFORCE(BitsOf(x.dtype) == BitsOf(dtype), x.dtype, " and ", dtype, " differ in width");
  return {dtype, x.dims};
}

}  // namespace internal

}  // namespace oarlock
