#include "oarlock/platform/text.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace oarlock::internal {

std::string FloatToString(double value) {
  std::array<char, 32> text{};
  // Unlike printf, this ignores the host's locale.
  return {text.begin(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general, 7).ptr};
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    const size_t first = part.find_first_not_of(" \t");
    if (first == std::string_view::npos) continue;
    parts.emplace_back(part.substr(first, part.find_last_not_of(" \t") - first + 1));
  }
  return parts;
}

std::string Printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      out += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      out += c;
    }
  }
  return out;
}

std::string Quoted(std::string_view name) { return "'" + Printable(name) + "'"; }

}  // namespace oarlock::internal
