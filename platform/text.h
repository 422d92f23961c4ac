// Building messages without the compile time of <format> or <sstream>.

#ifndef OARLOCK_PLATFORM_TEXT_H_
#define OARLOCK_PLATFORM_TEXT_H_

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::internal {

std::string FloatToString(double value);

// Appends text, a number, or anything with a ToString found by argument-dependent lookup.
template <class T>
void Append(std::string& out, const T& value) {
  if constexpr (std::convertible_to<const T&, std::string_view>) {
    out += std::string_view(value);
  } else if constexpr (std::integral<T>) {
    out += std::to_string(value);
  } else if constexpr (std::floating_point<T>) {
    out += FloatToString(value);
  } else {
    out += ToString(value);
  }
}

template <class... Parts>
std::string StrCat(const Parts&... parts) {
  std::string out;
  (Append(out, parts), ...);
  return out;
}

template <class Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out += before;
    Append(out, item);
    before = separator;
  }
  return out;
}

// The non-empty parts of `text`, without the blanks around them.
std::vector<std::string> Split(std::string_view text, char separator);

// Spells out control characters, so that a name from a model cannot drive a terminal.
std::string Printable(std::string_view text);

// Printable, in single quotes.
std::string Quoted(std::string_view name);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_TEXT_H_
