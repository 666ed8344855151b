#include "node/commands/key_positions.hpp"

#include <algorithm>

namespace gyre {

std::size_t KeyPositions::counted(const Request& args) const {
  const auto count = static_cast<std::size_t>(parse_integer(args[count_at]).value_or(0));
  return count < args.size() - count_at ? count : 0;
}

std::size_t KeyPositions::end(const Request& args) const {
  if (last != 0) return 1 + (last > 0 ? last : std::ssize(args) + last);
  return first + (count_at != 0 && first > count_at ? std::max<std::size_t>(1, counted(args)) : 1);
}

// The last STORE counts.
std::size_t KeyPositions::stored_at(const Request& args) {
  std::size_t found = 0;
  for (std::size_t i = 2; i + 1 < args.size(); ++i) {
    if (is_keyword(args[i], "store")) {
      found = ++i;
    } else if (is_keyword(args[i], "by") || is_keyword(args[i], "get")) {
      ++i;
    }
  }
  return found;
}

}  // namespace gyre
