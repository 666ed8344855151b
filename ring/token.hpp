#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <string_view>

#include "ring/support/fields.hpp"

namespace gyre {

// A position on the ring.
struct Token {
  std::uint64_t value = 0;
  GYRE_FIELDS(value)

  auto operator<=>(const Token&) const = default;
};

inline constexpr Token kLastToken{std::numeric_limits<std::uint64_t>::max()};

// Keys lie only on multiples of this, which leaves room for tokens that steer the walk.
inline constexpr std::uint64_t kKeyTokenStep = 16;

// A token begins with the key's Redis Cluster slot.
inline constexpr unsigned kSlotBits = 14;
inline constexpr unsigned kSlots = 1U << kSlotBits;

constexpr unsigned slot_of(Token token) {
  return static_cast<unsigned>(token.value >> (64 - kSlotBits));
}

// The tokens from `first` to `last`, both included. Never wraps around.
struct TokenRange {
  Token first;
  Token last;

  // Of the whole ring.
  double fraction() const { return (static_cast<double>(last.value - first.value) + 1) * 0x1p-64; }

  bool operator==(const TokenRange&) const = default;
};

// The key's Redis hash tag if it has one, else the whole key.
std::string_view partition_of(std::string_view key);

// The Redis slot (14 bits), then 46 bits of XXH3, then four zeros.
Token token_of(std::string_view partition);

}  // namespace gyre
