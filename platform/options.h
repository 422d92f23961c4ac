// Options, the settings of a Session or an Eager.

#ifndef OARLOCK_PLATFORM_OPTIONS_H_
#define OARLOCK_PLATFORM_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/platform/allocator.h"
#include "oarlock/platform/cpu.h"
#include "oarlock/platform/error.h"
#include "oarlock/platform/thread_pool.h"

namespace oarlock {

// The precision to which convolutions and matmuls may round their f32 operands.
enum class Precision : uint8_t { kF32, kBF16 };

// Every option is declared here, once. The fields of Options, the gflags, and the names that C and
// Python take all come from this list. A row has the field's type, the flag's type, the name, the
// default and the help text. New rows go last, since designated initialisers depend on the order.
// clang-format off
#define OARLOCK_INTERNAL_OPTIONS(X) \
  X(bool, bool, use_onednn, true, "Run ops on oneDNN where it is fast and right.") \
  X(std::vector<std::string>, string, onednn_ops_on, {}, "If set, only these ops use oneDNN.") \
  X(std::vector<std::string>, string, onednn_ops_off, {}, "These ops never use oneDNN.") \
  X(int, int32, threads, 0, "Threads for each run. 0 takes the CPUs that the process may use.") \
  X(Isa, string, max_isa, Isa::kAll, "Cap: sse41, avx2, avx2_vnni, avx512, avx512_vnni or all.") \
  X(std::optional<int>, int32, plan_cache_capacity, {}, \
    "Plans kept, one for each set of input shapes. If unset, a Session keeps 64, an Eager 1024.") \
  X(bool, bool, strict_math, false, "Use no method that rounds more than a plain sum in f32.") \
  X(int64_t, int64, max_tensor_bytes, int64_t{4} << 30, "Refuse tensors larger than this.") \
  X(std::vector<std::string>, string, passes_off, {}, \
    "Passes and patterns to leave out: their names, patterns or all.") \
  X(Precision, string, precision, Precision::kF32, \
    "f32, or bf16 for faster convolutions and matmuls on a CPU that has it.") \
  X(std::vector<std::string>, string, kernels_off, {}, \
    "Kernels to leave out, by their own names or by their backend's, such as tuned.")
// clang-format on

// Says how a Session or an Eager runs. docs/flags.md describes each field.
struct Options {
#define OARLOCK_INTERNAL_FIELD(type, flag_type, name, initial, help) type name = initial;
  OARLOCK_INTERNAL_OPTIONS(OARLOCK_INTERNAL_FIELD)
#undef OARLOCK_INTERNAL_FIELD

  // The options below have no flags.

  // The host's thread pool. If it is null, kernels run on Oarlock's own.
  std::shared_ptr<ThreadPool> thread_pool;
  // The host's allocator. If it is null, memory comes from operator new.
  std::shared_ptr<Allocator> allocator;
  // If it is set, it is asked at the start of each call, and its answer replaces `use_onednn`. So a
  // flag of the host's can turn oneDNN on and off between two calls. Each answer has its own plans.
  std::function<bool()> onednn_switch;
};

// Builds options from names and values that are spelt as on a command line, with commas between the
// items of a list. An option that is not among them comes from the environment variable
// FLAGS_<name>, if that is set. "use_mkldnn" is Paddle's older name for "use_onednn". Throws
// kInvalidOption.
Options ParseOptions(const std::map<std::string, std::string>& values = {});

}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_OPTIONS_H_
