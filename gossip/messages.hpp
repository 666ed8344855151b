#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gossip/node_state.hpp"

namespace gyre {

// Orders the states of one node: the greater replaces the lesser.
struct Version {
  std::uint32_t boot = 0;
  std::uint32_t revision = 0;
  bool down = false;
  GYRE_FIELDS(boot, revision, down)

  auto operator<=>(const Version&) const = default;
};

struct Digest {
  NodeId id;
  Version version;
  GYRE_FIELDS(id, version)
};

// A node's clocks as it answered a ping, in microseconds since 1970.
struct ClockReading {
  std::int64_t wall = 0;
  std::optional<std::int64_t> cluster;
  bool grounded = false;  // `cluster` rests on enough members' clocks.
  GYRE_FIELDS(wall, cluster, grounded)
};

struct Ping {
  Version sender;
  std::int64_t stamp = 0;                // The sender's monotonic clock, to be echoed.
  std::optional<std::uint64_t> summary;  // Of all it knows, if it wants to compare.
  NodeId on_behalf_of;                   // Who asked for a second opinion, to be echoed.
  GYRE_FIELDS(sender, stamp, summary, on_behalf_of)
};

struct Pong {
  Version sender;
  std::int64_t stamp = 0;
  ClockReading clocks;
  NodeId on_behalf_of;
  GYRE_FIELDS(sender, stamp, clocks, on_behalf_of)
};

// Asks for a second opinion. Only a suspect's answer is reported.
struct ProbeRequest {
  NodeId suspect;
  GYRE_FIELDS(suspect)
};

struct ProbeSuccess {
  NodeId suspect;
  GYRE_FIELDS(suspect)
};

// Answers a summary that differs.
struct BucketHashes {
  std::vector<std::uint64_t> hashes;
  GYRE_FIELDS(hashes)
};

// Answers BucketHashes with everything in the buckets that differ.
struct Digests {
  std::uint64_t buckets = 0;  // One bit each.
  std::vector<Digest> digests;
  GYRE_FIELDS(buckets, digests)
};

// The states that the receiver lacks, and those that the sender does.
struct Deltas {
  std::vector<NodeState> states;
  std::vector<NodeId> wanted;
  GYRE_FIELDS(states, wanted)
};

// States that should not wait for the next comparison. Whoever learns from them passes them on.
struct Rumors {
  std::vector<NodeState> states;
  GYRE_FIELDS(states)
};

struct RingRequest {
  Epoch known = 0;
  GYRE_FIELDS(known)
};

struct RingReply {
  Ring ring;
  GYRE_FIELDS(ring)
};

// The index of an alternative is its tag on the wire: only append.
using GossipMessage = std::variant<Ping, Pong, ProbeRequest, ProbeSuccess, BucketHashes, Digests,
                                   Deltas, Rumors, RingRequest, RingReply>;

// From a node without a cluster to one of its seeds.
struct Greeting {
  std::string seed;  // As the sender spells it, to be echoed.
  GYRE_FIELDS(seed)
};

enum class Candidacy : std::uint8_t { undecided, willing, unwilling };

struct Introduction {
  std::string seed;
  std::string cluster_name;
  ClusterId cluster;  // Zero while it has none.
  NodeState state;
  Candidacy candidacy = Candidacy::undecided;  // Whether it could found a cluster itself.
  NodeId founder;                              // To whom it defers, if anyone yet.
  GYRE_FIELDS(seed, cluster_name, cluster, state, candidacy, founder)
};

using DiscoveryMessage = std::variant<Greeting, Introduction>;

}  // namespace gyre
