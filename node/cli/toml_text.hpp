#pragma once

#include <fmt/core.h>
#include <toml++/toml.h>

#include <string_view>

#include "ring/ring.hpp"

namespace gyre {

// Throws toml::parse_error, also for a key with very many dots: the parser goes down its stack for
// each part, with no limit of its own.
inline toml::table parse_toml_text(std::string_view text) {
  toml::source_position at{1, 1};
  std::size_t dots = 0;
  for (const char letter : text) {
    if (letter == '\n') ++at.line;
    if (letter == '\n' || letter == ',' || letter == '=') dots = 0;
    if (letter == '.' && ++dots > kLongestName) {
      throw toml::parse_error(fmt::format("no key or name has over {} dots", kLongestName).c_str(),
                              at);
    }
  }
  return toml::parse(text);
}

}  // namespace gyre
