#include "node/cli/console.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <cstdlib>

namespace gyre {
namespace {

// Terminals also obey U+0080 to U+009F, which take two bytes in UTF-8.
std::size_t control_length(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (byte(0) < 0x20 || byte(0) == 0x7F) return 1;
  return byte(0) == 0xC2 && text.size() > 1 && byte(1) >= 0x80 && byte(1) <= 0x9F ? 2 : 0;
}

}  // namespace

void confirm(const Console& console, std::string_view warning) {
  console.err << warning << " Go on? [y/N] " << std::flush;
  std::string answer;
  std::getline(console.in, answer);
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  if (answer != "y" && answer != "yes") throw std::runtime_error("cancelled; nothing changed.");
}

std::optional<std::string> read_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = control_length(text);
    if (length == 0 || kept.find(text.front()) != std::string_view::npos) {
      result += text.front();
      text.remove_prefix(1);
      continue;
    }
    for (const char byte : text.substr(0, length)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(length);
  }
  return result;
}

}  // namespace gyre
