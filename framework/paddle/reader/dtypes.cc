// Lists Paddle's dtypes. The numbers are those of VarType in its framework.proto.

#include "oarlock/framework/paddle/reader/dtypes.h"

#include <algorithm>
#include <array>

#include "oarlock/platform/text.h"

namespace oarlock::internal::paddle {
namespace {

struct KnownDType {
  int64_t code;
  std::string_view name;
  DType dtype;
};

constexpr auto kKnownDTypes = std::to_array<KnownDType>({
    {0, "bool", DType::kBool},
    {1, "int16", DType::kI16},
    {2, "int32", DType::kI32},
    {3, "int64", DType::kI64},
    {4, "float16", DType::kF16},
    {5, "float32", DType::kF32},
    {6, "float64", DType::kF64},
    {20, "uint8", DType::kU8},
    {21, "int8", DType::kI8},
    {22, "bfloat16", DType::kBF16},
});

}  // namespace

std::string DTypeName(int64_t code) {
  const auto* found = std::ranges::find(kKnownDTypes, code, &KnownDType::code);
  return found != kKnownDTypes.end() ? std::string(found->name) : StrCat("number ", code);
}

std::optional<DType> DTypeNamed(std::string_view name) {
  // The newer format spells an attribute in full, and the type of a value as Oarlock does, but for
  // u8.
  if (name == "ui8") return DType::kU8;
  const auto* found = std::ranges::find_if(kKnownDTypes, [&](const KnownDType& known) {
    return known.name == name || ToString(known.dtype) == name;
  });
  return found != kKnownDTypes.end() ? std::optional(found->dtype) : std::nullopt;
}

}  // namespace oarlock::internal::paddle
