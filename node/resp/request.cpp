#include "node/resp/request.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <charconv>

namespace gyre {

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  if (text[text[0] == '-' ? 1 : 0] == '0' && text.size() > 1) return std::nullopt;
  return number;
}

bool is_keyword(std::string_view argument, std::string_view keyword) {
  return argument.size() == keyword.size() &&
         absl::EqualsIgnoreCase({argument.data(), argument.size()},
                                {keyword.data(), keyword.size()});
}

std::string lower_case(std::string_view text) {
  return absl::AsciiStrToLower({text.data(), text.size()});
}

std::string upper_case(std::string_view text) {
  return absl::AsciiStrToUpper({text.data(), text.size()});
}

}  // namespace gyre
