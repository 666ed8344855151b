#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ring/requests.hpp"

namespace gyre {

// Where to send a message. A seed's id is not known, and is then zero.
struct Peer {
  NodeId id;
  std::string address;
};

// Why a node has fetched nothing for some seconds.
enum class Stall : std::uint8_t {
  none,
  disk_full,
  disk_behind,     // Its tables lag too far behind its journal.
  no_answer,       // From `stalled_on`, or from too many of a range's replicas.
  source_damaged,  // Likewise.
  contended,       // The replicas differ, and the rounds that would settle that fail.
};

// How a node is getting on with the data that it must fetch in a joint epoch.
struct Transfer {
  Epoch epoch = 0;
  std::uint32_t permille = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t bytes_per_second = 0;
  bool backing_off = false;  // For the sake of clients' latency.
  Stall stall = Stall::none;
  NodeId stalled_on;  // Zero if no one node is the cause.
  GYRE_FIELDS(epoch, permille, received_bytes, bytes_per_second, backing_off, stall, stalled_on)

  bool operator==(const Transfer&) const = default;
};

// What gossip says of one node. Only that node changes it, but for `down`.
struct NodeState {
  NodeId id;
  std::uint32_t boot = 0;      // Counts its starts, durably.
  std::uint32_t revision = 0;  // Counts its changes since that start.
  bool down = false;           // Others' verdict on this revision, which a later one refutes.
  std::string address;
  Profile profile;
  NodeId replaces;                      // The dead member whose place it asks for.
  std::vector<ChangeRequest> requests;  // Those that it took, and that are still open.
  StreamLimit stream_limit;
  Epoch synced_epoch = 0;  // The last joint epoch whose data it has durably fetched.
  Transfer transfer;
  std::uint64_t load_bytes = 0;
  bool mending = false;     // It has damaged data that it has not fetched again yet.
  bool unmendable = false;  // Some of that, it has failed to fetch.
  bool disk_full = false;
  GYRE_FIELDS(id, boot, revision, down, address, profile, replaces, requests, stream_limit,
              synced_epoch, transfer, load_bytes, mending, unmendable, disk_full)

  bool operator==(const NodeState&) const = default;
};

}  // namespace gyre
