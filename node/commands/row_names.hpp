#pragma once

#include <algorithm>
#include <string_view>

namespace gyre {

// The first byte of a row's name tells what the row holds.
inline constexpr char kKeyRow = 'k';     // Then XXH3-64 of the key, big-endian, then the key.
inline constexpr char kChunkRow = 'c';   // Then XXH3-128 of the key, then a 32-bit index.
inline constexpr char kPageRow = 'p';    // Then a collection's 64-bit id, then a 48-bit number.
inline constexpr char kDebrisRow = 'd';  // Likewise.

// Whether a live row of this name stands for one key.
constexpr bool is_key_row(std::string_view name) {
  return name.starts_with(kKeyRow);
}

// Whether a live row of this name lists others, for clear_debris() to delete.
constexpr bool is_debris_row(std::string_view name) {
  return name.starts_with(kDebrisRow);
}

// Empty if the name is too short to be a key row's.
constexpr std::string_view key_of_row(std::string_view name) {
  return name.substr(std::min<std::size_t>(name.size(), 9));
}

}  // namespace gyre
