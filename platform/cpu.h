// The process-wide cap on the instruction set (ISA) that kernels may use.

#ifndef OARLOCK_PLATFORM_CPU_H_
#define OARLOCK_PLATFORM_CPU_H_

#include <cstdint>
#include <string_view>

namespace oarlock {

// A cap on the instruction set. Each level includes those before it.
enum class Isa : uint8_t { kSse41, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAll };

std::string_view ToString(Isa isa);

namespace internal {

// Parses a value of --max_isa, ignoring letter case. Throws kInvalidOption for an unknown name.
Isa ParseIsa(std::string_view name);

// Sets the cap on the first call. It cannot change afterwards, because oneDNN accepts a cap only
// once. Later calls throw kInvalidOption unless they pass kAll or the cap in force.
void FixMaxIsa(Isa isa);

// Returns the cap in force. If none has been set yet, this fixes it at kAll.
Isa MaxIsa();

// Returns whether the CPU has the 8-bit dot products for vectors of so many bits, 256 or 512, and
// the cap permits them.
bool HasVnni(int vector_bits);

// Returns whether the CPU has AVX-512's bf16 dot products and the cap permits them.
bool HasBf16Products();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_CPU_H_
