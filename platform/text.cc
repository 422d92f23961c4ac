// Implements the text helpers, mostly with Abseil.

#include "oarlock/platform/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>
#include <charconv>

namespace oarlock::internal {
namespace {

// A host's Abseil may have a string_view of its own, as Debian's does.
absl::string_view ForAbseil(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

std::string FloatToString(double value) {
  std::array<char, 32> text{};
  return {text.begin(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general, 7).ptr};
}

std::string Concatenated(std::initializer_list<std::string_view> parts) {
  return absl::StrJoin(parts, "",
                       [](std::string* out, std::string_view part) { out->append(part); });
}

std::string Joined(std::span<const std::string> items, std::string_view separator) {
  return absl::StrJoin(items, ForAbseil(separator));
}

std::vector<std::string> SplitText(std::string_view text, char separator) {
  std::vector<std::string> parts =
      absl::StrSplit(ForAbseil(text), separator, absl::SkipWhitespace());
  for (std::string& part : parts) absl::StripAsciiWhitespace(&part);
  return parts;
}

std::string Printable(std::string_view text) {
  std::string out;
  for (const unsigned char c : text) {
    absl::ascii_iscntrl(c) ? absl::StrAppend(&out, "\\x", absl::Hex(c, absl::kZeroPad2))
                           : out.push_back(static_cast<char>(c));
  }
  return out;
}

std::string Quoted(std::string_view name) { return absl::StrCat("'", Printable(name), "'"); }

}  // namespace oarlock::internal
