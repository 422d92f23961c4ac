// Parses and stores the ISA cap, and applies it to Highway. onednn.cc applies it to oneDNN.

#include "oarlock/platform/cpu.h"

#include <absl/strings/ascii.h>
#include <cpuid.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <string>

#include "oarlock/platform/error.h"

namespace oarlock {
namespace {

// The names are in the order of Isa.
constexpr std::array<std::string_view, 6> kIsaNames = {"sse41",  "avx2",        "avx2_vnni",
                                                       "avx512", "avx512_vnni", "all"};

Isa CapNativeKernels(Isa isa) {
  // Highway gives newer targets lower bits, so `target - 1` is the mask of all that are newer.
  if (isa == Isa::kSse41) hwy::DisableTargets(HWY_SSE4 - 1);
  if (isa == Isa::kAvx2 || isa == Isa::kAvx2Vnni) hwy::DisableTargets(HWY_AVX2 - 1);
  return isa;
}

// Applies `requested` on the first call, and returns that first value on every call.
Isa LatchIsaCap(Isa requested) {
  static const Isa first = CapNativeKernels(requested);
  return first;
}

}  // namespace

std::string_view ToString(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }

namespace internal {

Isa ParseIsa(std::string_view name) {
  std::string key = absl::AsciiStrToLower(std::string(name));
  // Accept the common spelling of SSE4.1, and oneDNN's names for the AVX-512 levels.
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
  const Isa in_force = LatchIsaCap(isa);
  if (isa != Isa::kAll && isa != in_force) {
    Fail(ErrorCode::kInvalidOption, "max_isa is ", isa, ", but this process already runs with ",
         in_force, ": set the cap before its first call");
  }
}

Isa MaxIsa() { return LatchIsaCap(Isa::kAll); }

bool HasVnni(int vector_bits) {
  if (vector_bits == 512)
    return MaxIsa() >= Isa::kAvx512Vnni && __builtin_cpu_supports("avx512vnni");
  static const bool has_avx_vnni = [] {
    std::array<unsigned, 4> r{};
    return __get_cpuid_count(7, 1, r.data(), &r[1], &r[2], &r[3]) != 0 && (r[0] & bit_AVXVNNI) != 0;
  }();
  return vector_bits == 256 && MaxIsa() >= Isa::kAvx2Vnni && has_avx_vnni;
}

bool HasBf16Products() { return MaxIsa() == Isa::kAll && __builtin_cpu_supports("avx512bf16"); }

}  // namespace internal
}  // namespace oarlock
