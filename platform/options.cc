// Parses options from text, for the flags and for the C and Python interfaces.

#include "oarlock/platform/options.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <cstdlib>
#include <ranges>

namespace oarlock {
namespace {

using namespace internal;

// Each overload parses `text` into `field`. For invalid text it returns false, or throws an error
// that lists the choices.
bool Parse(const std::string& text, bool& field) { return absl::SimpleAtob(text, &field); }

template <std::signed_integral T>
bool Parse(const std::string& text, T& field) {
  return absl::StartsWithIgnoreCase(text, "0x") ? absl::SimpleHexAtoi(text, &field)
                                                : absl::SimpleAtoi(text, &field);
}

bool Parse(const std::string& text, std::optional<int>& field) {
  return Parse(text, field.emplace());
}

bool Parse(const std::string& text, std::vector<std::string>& field) {
  field = SplitText(text, ',');
  return true;
}

bool Parse(const std::string& text, Isa& field) {
  field = ParseIsa(text);
  return true;
}

bool Parse(const std::string& text, Precision& field) {
  if (text != "f32" && text != "bf16")
    Fail(ErrorCode::kInvalidOption, "precision is ", Quoted(text), "; use f32 or bf16");
  field = text == "bf16" ? Precision::kBF16 : Precision::kF32;
  return true;
}

template <auto field>
bool ParseField(const std::string& text, Options& options) {
  return Parse(text, options.*field);
}

using Parsers = std::map<std::string, bool (*)(const std::string&, Options&)>;

// Sets the options that `values` names. An error shows each name after `prefix`.
void ApplyOptions(const std::map<std::string, std::string>& values, const Parsers& parsers,
                  std::string_view prefix, Options& options) {
  std::optional<bool> use_mkldnn;
  for (const auto& [name, text] : values) {
    if (!parsers.contains(name))
      Fail(ErrorCode::kInvalidOption, "no option ", Quoted(name), "; use any of ",
           Join(std::views::keys(parsers)));
    try {
      if (!parsers.at(name)(text, options))
        Fail(ErrorCode::kInvalidOption, name, " cannot be ", Quoted(text));
    } catch (const Error& error) {
      if (prefix.empty()) throw;
      Fail(error.code(), prefix, name, " is ", Quoted(text), ": ", error.what());
    }
    if (name == "use_mkldnn") use_mkldnn = options.use_onednn;
  }
  // The names come in alphabetical order, so "use_onednn" was read after its older name.
  if (use_mkldnn && use_mkldnn != options.use_onednn)
    Fail(ErrorCode::kInvalidOption, prefix, "use_onednn and its older name ", prefix,
         "use_mkldnn disagree");
}

}  // namespace

Options ParseOptions(const std::map<std::string, std::string>& values) {
#define OARLOCK_PARSER(type, flag_type, name, initial, help) {#name, ParseField<&Options::name>},
  const Parsers parsers = {{"use_mkldnn", ParseField<&Options::use_onednn>},
                           OARLOCK_INTERNAL_OPTIONS(OARLOCK_PARSER)};
  const auto is_given = [&](const std::string& name) {
    const bool has_two_names = name == "use_onednn" || name == "use_mkldnn";
    return has_two_names ? values.contains("use_onednn") || values.contains("use_mkldnn")
                         : values.contains(name);
  };
  std::map<std::string, std::string> environment;
  for (const auto& [name, parser] : parsers) {
    const char* value = std::getenv(("FLAGS_" + name).c_str());
    if (value != nullptr && !is_given(name)) environment[name] = value;
  }
  Options options;
  ApplyOptions(environment, parsers, "FLAGS_", options);
  ApplyOptions(values, parsers, "", options);
  return options;
}

}  // namespace oarlock
