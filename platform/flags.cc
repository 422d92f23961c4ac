#include "oarlock/platform/flags.h"

#include <gflags/gflags.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "oarlock/platform/error.h"

DEFINE_bool(use_onednn, true, "Run ops on oneDNN where it is fast and right.");
DEFINE_bool(use_mkldnn, true, "Paddle's older name for --use_onednn.");
DEFINE_string(onednn_ops_on, "", "If set, only these ops use oneDNN: names, with commas.");
DEFINE_string(onednn_ops_off, "", "Ops that never use oneDNN: names, with commas.");
DEFINE_int32(threads, 0, "Threads for each run. 0 takes the CPUs that the process may use.");
DEFINE_string(max_isa, "all", "Cap: sse41, avx2, avx2_vnni, avx512, avx512_vnni or all.");
DEFINE_int32(plan_cache_capacity, 64, "Plans kept, one for each set of input shapes.");
DEFINE_string(passes_off, "", "Passes and patterns to leave out: names with commas, or all.");
DEFINE_string(kernels_off, "", "Kernels to leave out: names with commas, or tuned.");
DEFINE_bool(strict_math, false, "Use neither Winograd nor bf16, which round more.");
DEFINE_string(precision, "f32", "f32, or bf16 for faster products on a CPU that has it.");
DEFINE_int64(max_tensor_bytes, oarlock::Options().max_tensor_bytes, "Refuse larger tensors.");

namespace oarlock {
namespace {

enum class Source : uint8_t { kDefault, kEnvironment, kProgram };

// Says where a flag's value comes from. The environment's value becomes the flag's default, so the
// command line and assignments win over it.
Source Settle(const std::string& name) {
  if (!gflags::GetCommandLineFlagInfoOrDie(name.c_str()).is_default) return Source::kProgram;
  const std::string variable = "FLAGS_" + name;
  const char* value = std::getenv(variable.c_str());
  if (value == nullptr) return Source::kDefault;
  if (gflags::SetCommandLineOptionWithMode(name.c_str(), value, gflags::SET_FLAGS_DEFAULT)
          .empty()) {
    Fail(ErrorCode::kInvalidOption, variable, " is ", internal::Quoted(value), ", which is not a ",
         gflags::GetCommandLineFlagInfoOrDie(name.c_str()).type);
  }
  return Source::kEnvironment;
}

bool UseOnednn() {
  const Source onednn = Settle("use_onednn");
  const Source mkldnn = Settle("use_mkldnn");
  if (onednn == mkldnn && FLAGS_use_onednn != FLAGS_use_mkldnn) {
    Fail(ErrorCode::kInvalidOption, "use_onednn and its older name use_mkldnn disagree");
  }
  return mkldnn > onednn ? FLAGS_use_mkldnn : FLAGS_use_onednn;
}

}  // namespace

Options OptionsFromFlags() {
  for (const char* name : {"onednn_ops_on", "onednn_ops_off", "threads", "max_isa", "strict_math",
                           "max_tensor_bytes", "passes_off", "precision", "kernels_off"}) {
    Settle(name);
  }
  Options options;
  options.use_onednn = UseOnednn();
  options.onednn_ops_on = internal::Split(FLAGS_onednn_ops_on, ',');
  options.onednn_ops_off = internal::Split(FLAGS_onednn_ops_off, ',');
  options.threads = FLAGS_threads;
  options.max_isa = internal::ParseIsa(FLAGS_max_isa);
  if (Settle("plan_cache_capacity") != Source::kDefault) {
    options.plan_cache_capacity = FLAGS_plan_cache_capacity;
  }
  options.strict_math = FLAGS_strict_math;
  options.max_tensor_bytes = FLAGS_max_tensor_bytes;
  options.passes_off = internal::Split(FLAGS_passes_off, ',');
  options.kernels_off = internal::Split(FLAGS_kernels_off, ',');
  options.precision = internal::ParsePrecision(FLAGS_precision);
  return options;
}

}  // namespace oarlock
