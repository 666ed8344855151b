#pragma once

#include <cstdint>
#include <string>

#include "ring/ring.hpp"

namespace gyre {

// Where to send a message. A seed's id is not known, and is then zero.
struct Peer {
  NodeId id;
  std::string address;
};

// What gossip says of one node. Only that node changes it, but for `down`.
struct NodeState {
  NodeId id;
  std::uint32_t boot = 0;      // Counts its starts, durably.
  std::uint32_t revision = 0;  // Counts its changes since that start.
  bool down = false;           // Others' verdict on this revision, which a later one refutes.
  std::string address;
  Profile profile;
  bool leaving = false;             // It asks to be decommissioned.
  Epoch synced_epoch = 0;           // The last joint epoch whose data it has durably fetched.
  std::uint32_t sync_permille = 0;  // How far it is with the present one.
  std::uint64_t load_bytes = 0;
  bool mending = false;     // It has damaged data that it has not fetched again yet.
  bool unmendable = false;  // Some of that, it has failed to fetch.
  bool disk_full = false;
  GYRE_FIELDS(id, boot, revision, down, address, profile, leaving, synced_epoch, sync_permille,
              load_bytes, mending, unmendable, disk_full)

  bool operator==(const NodeState&) const = default;
};

}  // namespace gyre
