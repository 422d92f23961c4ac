// Builds and splits text, mostly for messages. Abseil does the work but stays out of this header,
// because a host may have another version of it, and every file would pay for compiling it.

#ifndef OARLOCK_PLATFORM_TEXT_H_
#define OARLOCK_PLATFORM_TEXT_H_

#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::internal {

// Formats a number with seven significant digits, whatever the host's locale is.
std::string FloatToString(double value);

// Turns one part of a message into text. A type of your own needs a ToString in its namespace.
template <class T>
auto AsText(const T& value) {
  if constexpr (std::convertible_to<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (std::integral<T>) {
    return std::to_string(value);
  } else if constexpr (std::floating_point<T>) {
    return FloatToString(value);
  } else {
    return ToString(value);
  }
}

// These two are the non-template parts of StrCat and Join.
std::string Concatenated(std::initializer_list<std::string_view> parts);
std::string Joined(std::span<const std::string> items, std::string_view separator);

// These are Abseil's StrCat and StrJoin for any type that AsText takes.
template <class... Parts>
std::string StrCat(const Parts&... parts) {
  return Concatenated({AsText(parts)...});
}
template <class Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::vector<std::string> texts;
  texts.reserve(std::size(items));
  for (const auto& item : items) texts.emplace_back(AsText(item));
  return Joined(texts, separator);
}

// Returns the non-empty parts of `text`, without the blanks around them.
std::vector<std::string> SplitText(std::string_view text, char separator);

// Replaces control characters by \xNN escapes, so that a name from a model cannot send commands to
// a terminal.
std::string Printable(std::string_view text);

// Returns the printable form of a name, in single quotes.
std::string Quoted(std::string_view name);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_TEXT_H_
