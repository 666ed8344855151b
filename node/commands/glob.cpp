#include "node/commands/glob.hpp"

#include <algorithm>
#include <optional>

namespace gyre {
namespace {

// `pattern` begins after the bracket. A class that is not closed ends with the pattern.
bool take_class(std::string_view& pattern, char byte) {
  const bool negated = pattern.starts_with('^');
  pattern.remove_prefix(negated ? 1 : 0);
  bool found = false;
  while (!pattern.empty() && pattern[0] != ']') {
    const bool escaped = pattern[0] == '\\' && pattern.size() >= 2;
    const bool is_range = !escaped && pattern.size() >= 3 && pattern[1] == '-';
    const char first = pattern[escaped ? 1 : 0];
    const char last = is_range ? pattern[2] : first;
    found = found || (byte >= std::min(first, last) && byte <= std::max(first, last));
    pattern.remove_prefix(escaped ? 2 : is_range ? 3 : 1);
  }
  pattern.remove_prefix(pattern.empty() ? 0 : 1);
  return found != negated;
}

// Takes what stands for one byte off `pattern`, and tells whether that is `byte`.
bool take_one(std::string_view& pattern, char byte) {
  const bool escaped = pattern[0] == '\\' && pattern.size() >= 2;
  const char symbol = pattern[escaped ? 1 : 0];
  pattern.remove_prefix(escaped ? 2 : 1);
  if (!escaped && symbol == '[') return take_class(pattern, byte);
  return symbol == byte || (!escaped && symbol == '?');
}

}  // namespace

// Only the last star is ever made to take more: whatever an earlier one could take, it can too.
bool matches_glob(std::string_view pattern, std::string_view text) {
  std::optional<std::string_view> after_star;
  std::string_view left_by_star;
  while (!text.empty()) {
    if (pattern.starts_with('*')) {
      pattern.remove_prefix(1);
      if (pattern.empty()) return true;
      after_star = pattern;
      left_by_star = text;
    } else if (!pattern.empty() && take_one(pattern, text[0])) {
      text.remove_prefix(1);
    } else if (after_star) {
      left_by_star.remove_prefix(1);
      pattern = *after_star;
      text = left_by_star;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace gyre
