#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "gossip/messages.hpp"
#include "ring/support/random.hpp"
#include "ring/topology.hpp"

namespace gyre {

// Beyond this many nodes only members are admitted, and longer lists in messages are dropped.
inline constexpr std::size_t kMaxNodes = 10'000;

Version version_of(const NodeState& state);
bool is_well_formed(const NodeState& state);

// The newest known state of each node, and the hashes by which two tables find their difference.
//
// A dead node that is no member is never admitted and is left out of comparisons. So each table
// can forget it in its own time, without another bringing it back.
class NodeTable {
 public:
  explicit NodeTable(NodeState self);

  const NodeState& self() const { return nodes_.at(self_); }
  const NodeState* find(NodeId id) const;
  const std::map<NodeId, NodeState>& nodes() const { return nodes_; }

  // Null until the first set_ring().
  const Topology* topology() const { return topology_.get(); }
  bool is_member(NodeId id) const;

  // Drops the removed nodes, except this one.
  void set_ring(std::shared_ptr<const Topology> topology);

  void set_self(NodeState state);

  // That state would be newer, or of a node that may be admitted.
  bool wants(const Digest& digest) const;

  // Takes another node's state if it is wanted and well formed. Says whether it did.
  bool merge(const NodeState& state);

  void forget_dead_strangers(Instant now, Duration after);

  // Up to `count` distinct other nodes that are not down.
  std::vector<NodeId> pick_live(std::size_t count, Random& random);

  // Any other node, or null if there is none.
  const NodeState* pick_any(Random& random);

  // The steps of a comparison. Each answers the one before it, made by the other table.
  std::uint64_t summary() const;
  BucketHashes bucket_hashes() const { return {hashes_}; }
  Digests digests_against(const BucketHashes& theirs) const;
  Deltas deltas_against(const Digests& theirs) const;

 private:
  bool is_dead_stranger(NodeId id, bool down) const;
  bool is_shared(NodeId id, bool down) const;
  void store(NodeState state);
  void toggle_hash(const NodeState& state);
  void refresh_picks();

  NodeId self_;
  std::map<NodeId, NodeState> nodes_;
  std::shared_ptr<const Topology> topology_;
  std::set<NodeId> removed_;
  std::map<NodeId, Instant> dead_strangers_;  // Since when; the maximum until the next round.
  std::vector<std::uint64_t> hashes_;

  // The other nodes, for picking at random.
  std::vector<NodeId> live_;
  std::vector<NodeId> down_;
  bool picks_stale_ = false;
};

}  // namespace gyre
