#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ring/support/fields.hpp"

namespace gyre {

// A random UUID. All zeros means "none".
template <typename Kind>
struct Uuid {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  GYRE_FIELDS(high, low)

  explicit operator bool() const { return high != 0 || low != 0; }
  auto operator<=>(const Uuid&) const = default;
};

// Names a data directory, not an address: a wiped node is a new node.
using NodeId = Uuid<struct NodeKind>;
using ClusterId = Uuid<struct ClusterKind>;

// A member's short name in tokens and ballots. The ring gives it on joining and never reuses it.
enum class MemberNumber : std::uint32_t {};

// The prefix of a keyspace's records on disk. Never reused.
enum class Generation : std::uint32_t {};

// Counts rings. The first is 1, so 0 means "no ring yet".
using Epoch = std::uint32_t;

// A version 4 UUID made of two random words.
template <typename Id>
Id make_uuid(std::uint64_t high, std::uint64_t low) {
  return {(high & ~0xF000ULL) | 0x4000U, (low >> 2U) | (1ULL << 63U)};
}

std::string uuid_text(std::uint64_t high, std::uint64_t low);

template <typename Kind>
std::string to_string(const Uuid<Kind>& id) {
  return uuid_text(id.high, id.low);
}

// Empty unless `text` is a UUID other than zero.
std::optional<NodeId> parse_node_id(std::string_view text);

}  // namespace gyre
