#ifndef OARLOCK_PLATFORM_CPU_H_
#define OARLOCK_PLATFORM_CPU_H_

#include <cstdint>
#include <string_view>

namespace oarlock {

// A cap on the instruction set. Each level includes those before it.
enum class Isa : uint8_t { kSse41, kAvx2, kAvx2Vnni, kAvx512, kAvx512Vnni, kAll };

std::string_view ToString(Isa isa);

namespace internal {

// Reads a value of --max_isa, in any case.
Isa ParseIsa(std::string_view name);

// Fixes the cap of the process on the first call, because oneDNN takes its cap only once. Later,
// kAll accepts the cap in force, and any other cap that differs from it is an error.
void FixMaxIsa(Isa isa);

// The cap in force. Asking for it fixes it.
Isa MaxIsa();

// Whether the CPU multiplies bf16, under that cap.
bool HasBf16Products();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_CPU_H_
