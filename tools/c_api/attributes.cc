#include "oarlock/tools/c_api/attributes.h"

#include <charconv>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <variant>

#include "oarlock/tools/c_api/boundary.h"
#include "oarlock/tools/c_api/handles.h"

namespace oarlock::c_api {
namespace {

using internal::Quoted;

Attribute Checked(const oarlock_attribute& a) {
  OARLOCK_ENFORCE(a.type >= OARLOCK_BOOL && a.type <= OARLOCK_FLOATS, "attribute ", Quoted(a.name),
                  " has no type");
  if (a.type == OARLOCK_STRING) Text(a.text, "text");
  if (a.type == OARLOCK_INTS) Array(a.integers, a.count, "integers");
  if (a.type == OARLOCK_FLOATS) Array(a.reals, a.count, "reals");
  return std::visit([](const auto& held) { return Attribute(held); }, handles::ValueOf(a));
}

// Each returns whether the text is of its kind.
bool Parse(const std::string& text, bool& field) {
  field = text == "true" || text == "True" || text == "1";
  return field || text == "false" || text == "False" || text == "0";
}
template <std::signed_integral T>
bool Parse(const std::string& text, T& field) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), field);
  return error == std::errc() && end == text.data() + text.size();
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

AttributeMap MapOf(const oarlock_attribute* list) {
  AttributeMap map;
  for (; list != nullptr; list = list->next) {
    const char* name = Text(Sized(list, "attribute").name, "an attribute's name");
    OARLOCK_ENFORCE(map.emplace(name, Checked(*list)).second, Quoted(name), " is given twice");
  }
  return map;
}

Options OptionsOf(const AttributeMap& map) {
  Options o;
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
  return o;
}

AttributeList::AttributeList(AttributeMap map) : map_(std::move(map)) {
  links_.reserve(map_.size());
  for (const auto& [name, value] : map_) links_.push_back(handles::LinkTo(name, value.held()));
  handles::Linked(links_);
}

}  // namespace oarlock::c_api
