// Defines a gflag for each option in options.h, and reads the flags back into Options.

#include "oarlock/platform/flags.h"

#include <gflags/gflags.h>

#include <cstdlib>

namespace oarlock {
namespace {

// These convert an option's default to the type of its flag. The only optional one is
// plan_cache_capacity, whose flag shows a Session's default.
auto AsFlag(std::integral auto value) { return value; }
int AsFlag(std::optional<int> capacity) { return capacity.value_or(64); }
std::string AsFlag(const std::vector<std::string>& names) { return internal::Join(names, ","); }
std::string AsFlag(Isa isa) { return std::string(ToString(isa)); }
std::string AsFlag(Precision precision) { return precision == Precision::kF32 ? "f32" : "bf16"; }

}  // namespace
}  // namespace oarlock

#define OARLOCK_FLAG(type, flag_type, name, initial, help) \
  DEFINE_##flag_type(name, oarlock::AsFlag(oarlock::Options().name), help);
OARLOCK_INTERNAL_OPTIONS(OARLOCK_FLAG)
DEFINE_bool(use_mkldnn, true, "Paddle's older name for --use_onednn.");

namespace oarlock {
namespace {

// Where a flag's value comes from, from the weakest source to the strongest.
enum class Source : uint8_t { kDefault, kEnvironment, kProgram };

// Applies FLAGS_<name> from the environment, unless the command line or the program set the flag.
Source ApplyEnvironment(const std::string& name) {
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

}  // namespace

Options OptionsFromFlags() {
#define OARLOCK_NAME(type, flag_type, name, initial, help) #name,
  std::map<std::string, Source> sources;
  std::map<std::string, std::string> values;
  for (const char* name : {OARLOCK_INTERNAL_OPTIONS(OARLOCK_NAME) "use_mkldnn"}) {
    sources[name] = ApplyEnvironment(name);
    gflags::GetCommandLineOption(name, &values[name]);
  }
  // A Session and an Eager have different default capacities, so the option stays unset unless
  // someone set the flag.
  if (sources["plan_cache_capacity"] == Source::kDefault) values.erase("plan_cache_capacity");
  // use_mkldnn and use_onednn are one option, so keep the value from the stronger source. If the
  // sources are equal, ParseOptions checks that the values agree.
  if (sources["use_mkldnn"] != sources["use_onednn"])
    values.erase(sources["use_mkldnn"] < sources["use_onednn"] ? "use_mkldnn" : "use_onednn");
  return internal::ParseOptions(values);
}

}  // namespace oarlock
