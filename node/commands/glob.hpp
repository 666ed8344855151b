#pragma once

#include <cstddef>
#include <string_view>

namespace gyre {

// Matching may take the product of this and a name's length.
inline constexpr std::size_t kMaxPatternBytes = 4096;
inline constexpr std::string_view kLongPatternError = "ERR too big pattern: the limit is 4 KiB";

// Redis's patterns, on bytes: *, ?, [a-c], [^a] and \ to escape. It takes at most the product of
// the two lengths.
bool matches_glob(std::string_view pattern, std::string_view text);

}  // namespace gyre
