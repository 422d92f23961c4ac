#ifndef OARLOCK_PLATFORM_OPTIONS_H_
#define OARLOCK_PLATFORM_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/platform/cpu.h"
#include "oarlock/platform/error.h"
#include "oarlock/platform/thread_pool.h"

namespace oarlock {

enum class Precision : uint8_t { kF32, kBF16 };

namespace internal {

inline Precision ParsePrecision(std::string_view name) {
  if (name != "f32" && name != "bf16")
    Fail(ErrorCode::kInvalidOption, "precision is ", Quoted(name), "; use f32 or bf16");
  return name == "bf16" ? Precision::kBF16 : Precision::kF32;
}

}  // namespace internal

// How a Session or an Eager runs. Each field has a flag of the same name: see docs/flags.md.
struct Options {
  bool use_onednn = true;
  // If not empty, only these ops may use oneDNN.
  std::vector<std::string> onednn_ops_on;
  std::vector<std::string> onednn_ops_off;
  // Zero takes the pool's number. For Oarlock's own, that is the CPUs which the process may use.
  int threads = 0;
  Isa max_isa = Isa::kAll;
  // Plans kept, one for each set of input shapes. Unset: 64 in a Session, 1024 in an Eager.
  std::optional<int> plan_cache_capacity;
  // Rules out the methods that round more than a plain sum in f32: Winograd and bf16.
  bool strict_math = false;
  // A larger tensor is refused before any memory is taken.
  int64_t max_tensor_bytes = int64_t{4} << 30;
  // Passes and patterns that a Session leaves out. "patterns" and "all" name many at once.
  std::vector<std::string> passes_off;
  // With kBF16, convolutions and matmuls round their f32 operands to bf16 if the CPU multiplies
  // that.
  Precision precision = Precision::kF32;
  // Kernels that are never asked, by name. "tuned" names those that come before their backend.
  std::vector<std::string> kernels_off;
  // The host's threads. If null, kernels run on Oarlock's own pool. It has no flag.
  std::shared_ptr<ThreadPool> thread_pool;
};

}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_OPTIONS_H_
