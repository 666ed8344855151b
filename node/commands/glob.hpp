#pragma once

#include <string_view>

namespace gyre {

// Redis's patterns, on bytes: *, ?, [a-c], [^a] and \ to escape. It takes at most the product of
// the two lengths.
bool matches_glob(std::string_view pattern, std::string_view text);

}  // namespace gyre
