// Reads gflags into Options by their names, whoever has defined them.

#include <gflags/gflags.h>

#include "oarlock/platform/flag_defaults.h"
#include "oarlock/platform/flags.h"

namespace oarlock {
namespace {

template <class T>
void AddIfMissing(const char* name, const T& initial, const char* help) {
  if (std::string value; gflags::GetCommandLineOption(name, &value)) return;
  // gflags keeps both pointers for as long as the program runs.
  gflags::FlagRegisterer(name, help, __FILE__, new T(initial), new T(initial));
}

}  // namespace

Options OptionsFromFlags() {
#define OARLOCK_NAME(type, flag_type, name, initial, help) #name,
  std::map<std::string, std::string> values;
  for (const char* name : {OARLOCK_INTERNAL_OPTIONS(OARLOCK_NAME) "use_mkldnn"}) {
    gflags::CommandLineFlagInfo flag;
    if (gflags::GetCommandLineFlagInfo(name, &flag) && !flag.is_default)
      values[name] = flag.current_value;
  }
  return ParseOptions(values);
}

void internal::AddMissingOptionFlags() {
#define OARLOCK_ADD(type, flag_type, name, initial, help) \
  AddIfMissing(#name, AsFlag(Options().name), help);
  OARLOCK_INTERNAL_OPTIONS(OARLOCK_ADD)
  AddIfMissing("use_mkldnn", true, "Paddle's older name for --use_onednn.");
}

}  // namespace oarlock
