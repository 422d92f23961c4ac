#include "oarlock/tools/c_api/options.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <variant>

namespace oarlock::c_api {
namespace {

using internal::Quoted;

// Each returns whether the text is of its kind.
bool Parse(const std::string& text, bool& field) {
  const auto is = [&](const char* word) { return strcasecmp(text.c_str(), word) == 0; };
  field = std::ranges::any_of(std::array{"1", "t", "true", "y", "yes"}, is);
  return field || std::ranges::any_of(std::array{"0", "f", "false", "n", "no"}, is);
}
template <std::signed_integral T>
bool Parse(const std::string& text, T& field) {
  const int base = text.starts_with("0x") || text.starts_with("0X") ? 16 : 10;
  char* end = nullptr;
  errno = 0;
  const int64_t number = std::strtoll(text.c_str(), &end, base);
  field = static_cast<T>(number);
  return !text.empty() && *end == '\0' && errno == 0 && std::in_range<T>(number);
}
bool Parse(const std::string& text, std::optional<int>& field) {
  return Parse(text, field.emplace());
}
bool Parse(const std::string& text, std::vector<std::string>& field) {
  field = internal::Split(text, ',');
  return true;
}
bool Parse(const std::string& text, Isa& field) {
  field = internal::ParseIsa(text);
  return true;
}
bool Parse(const std::string& text, Precision& field) {
  field = internal::ParsePrecision(text);
  return true;
}

}  // namespace

Options OptionsOf(const AttributeMap& map) {
  Options o;
  bool use_mkldnn = true;  // Paddle's older name.
  using Parser = std::function<bool(const std::string&)>;
  const auto into = [](auto& field) -> Parser {
    return [&field](const std::string& text) { return Parse(text, field); };
  };
  const std::map<std::string, Parser> parsers = {
      {"kernels_off", into(o.kernels_off)},
      {"max_isa", into(o.max_isa)},
      {"max_tensor_bytes", into(o.max_tensor_bytes)},
      {"onednn_ops_off", into(o.onednn_ops_off)},
      {"onednn_ops_on", into(o.onednn_ops_on)},
      {"passes_off", into(o.passes_off)},
      {"plan_cache_capacity", into(o.plan_cache_capacity)},
      {"precision", into(o.precision)},
      {"strict_math", into(o.strict_math)},
      {"threads", into(o.threads)},
      {"use_mkldnn", into(use_mkldnn)},
      {"use_onednn", into(o.use_onednn)}};
  for (const auto& [name, value] : map) {
    const auto parser = parsers.find(name);
    if (parser == parsers.end())
      Fail(ErrorCode::kInvalidOption, "no option ", Quoted(name), "; use any of ",
           internal::Join(std::views::keys(parsers)));
    const auto* text = std::get_if<std::string>(&value.held());
    if (!parser->second(text != nullptr ? *text : ToString(value)))
      Fail(ErrorCode::kInvalidOption, name, " cannot be ", value);
  }
  if (map.contains("use_mkldnn")) {
    if (map.contains("use_onednn") && o.use_onednn != use_mkldnn)
      Fail(ErrorCode::kInvalidOption, "use_onednn and its older name use_mkldnn disagree");
    o.use_onednn = use_mkldnn;
  }
  return o;
}

}  // namespace oarlock::c_api
