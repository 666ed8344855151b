#pragma once

#include <cstdint>

#include "gossip/node_state.hpp"
#include "node/repair/pacer.hpp"

namespace gyre {

// Since this process started.
struct RepairCounts {
  std::uint64_t hinted_records = 0;
  std::uint64_t dropped_hints = 0;
  std::uint64_t repaired_records = 0;
  std::uint64_t purged_tombstones = 0;
  std::uint64_t expired_keys = 0;
  std::uint64_t scanned_bytes = 0;
};

// What repair needs to know of the cluster.
class RepairHost {
 public:
  virtual ~RepairHost() = default;

  // Null if nothing is known of it.
  virtual const NodeState* state_of(NodeId node) const = 0;

  // Empty while it is not known.
  virtual std::optional<WallTime> cluster_time() const = 0;
};

// What the parts of repair share.
struct Upkeep {
  Sync& sync;
  const RepairHost& host;
  Duration tombstone_grace;
  Pacer pacer{sync};
  RepairCounts counts;
  Instant last_hint_traffic = Instant::min();

  bool is_up(NodeId node) const {
    const NodeState* state = host.state_of(node);
    return state != nullptr && !state->down;
  }
};

}  // namespace gyre
