#pragma once

#include <cstdint>

#include "ring/ring.hpp"

// What operators ask of the cluster. The node that takes a request stores it and gossips it.
namespace gyre {

inline constexpr std::size_t kMostRequests = 1024;  // Held by one node.

struct ChangeRequest {
  enum class Kind : std::uint8_t {
    leave,     // The subject hands its data over.
    reweight,  // The subject shall have `weight`.
    remove,    // The subject is dead, and the others copy its data among themselves.
    lose,      // The subject is dead, and no longer counts toward a majority that is missing.
    abort,     // Has no subject.
  };

  Kind kind = Kind::leave;
  NodeId subject;
  Epoch made_in = 0;
  bool forced = false;  // It may cost a replica, and waits for nodes that are down.
  double weight = 1;
  // Of a dead subject's last state in gossip. A later one shows that it was not dead.
  std::uint32_t boot = 0;
  std::uint32_t revision = 0;
  GYRE_FIELDS(kind, subject, made_in, forced, weight, boot, revision)

  bool well_formed() const {
    return kind <= Kind::abort && weight >= kLeastWeight && weight <= kMostWeight;
  }
  bool operator==(const ChangeRequest&) const = default;
};

// How fast each node may send, and receive, in a handoff. The highest version is the cluster's.
struct StreamLimit {
  static constexpr std::uint64_t kMostVersion = std::uint64_t{1} << 63U;

  std::uint64_t version = 0;
  std::uint64_t bytes_per_second = std::uint64_t{100} << 20U;  // Zero: none, and no backing off.
  GYRE_FIELDS(version, bytes_per_second)

  bool well_formed() const { return version < kMostVersion; }
  auto operator<=>(const StreamLimit&) const = default;
};

}  // namespace gyre
