#include "oarlock/platform/cpu.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <string>

#include <absl/strings/ascii.h>
#include "oarlock/platform/error.h"

namespace oarlock {
namespace {

constexpr std::array<std::string_view, 6> kIsaNames = {"sse41",  "avx2",        "avx2_vnni",
                                                       "avx512", "avx512_vnni", "all"};

Isa CapNativeKernels(Isa isa) {
  // Highway gives better targets lower bits.
  if (isa == Isa::kSse41) hwy::DisableTargets(HWY_SSE4 - 1);
  if (isa == Isa::kAvx2 || isa == Isa::kAvx2Vnni) hwy::DisableTargets(HWY_AVX2 - 1);
  return isa;
}

Isa FirstCap(Isa requested) {
  static const Isa first = CapNativeKernels(requested);
  return first;
}

}  // namespace

std::string_view ToString(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }

namespace internal {

Isa ParseIsa(std::string_view name) {
  std::string key = absl::AsciiStrToLower(name);
  // oneDNN's spellings and the everyday one.
  if (key == "sse4.1") key = "sse41";
  if (key == "avx512_core") key = "avx512";
  if (key == "avx512_core_vnni") key = "avx512_vnni";
  const auto* found = std::ranges::find(kIsaNames, key);
  if (found == kIsaNames.end()) {
    Fail(ErrorCode::kInvalidOption, "max_isa is ", Quoted(name), "; use one of ", Join(kIsaNames));
  }
  return static_cast<Isa>(found - kIsaNames.begin());
}

void FixMaxIsa(Isa isa) {
  const Isa in_force = FirstCap(isa);
  if (isa != Isa::kAll && isa != in_force) {
    Fail(ErrorCode::kInvalidOption, "max_isa is ", isa, ", but this process already runs with ",
         in_force, ": set the cap on its first Session or Eager");
  }
}

Isa MaxIsa() { return FirstCap(Isa::kAll); }

bool HasBf16Products() { return MaxIsa() == Isa::kAll && __builtin_cpu_supports("avx512bf16"); }

}  // namespace internal
}  // namespace oarlock
