#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gossip/messages.hpp"
#include "node/wire/sync_messages.hpp"
#include "storage/keys.hpp"
#include "storage/record.hpp"

// All that nodes say to each other. Any message may be lost, repeated or reordered.
namespace gyre {

// How a node's clients fare: the thousandths of their recent commands that were unusually slow.
// Empty if it has hardly any.
using Strain = std::optional<std::uint16_t>;

inline bool are_row_names(const std::vector<std::string>& names) {
  return std::all_of(names.begin(), names.end(), is_row_name);
}

// What a Read or a Prepare wants beyond the usual.
struct Wants {
  // Another replica is asked in full, so versions may do: for the head if it is not recent, and for
  // further rows.
  bool witness = false;
  bool further_rows = false;  // The asker has the head from an earlier answer.
  bool news = false;          // One Changed, if the head changes within about kLongestWatch.
  GYRE_FIELDS(witness, further_rows, news)

  bool row_bodies() const { return !(witness && further_rows); }
};

// Answered by a Snapshot or a Refusal.
struct Read {
  RequestId id;
  PartitionKey partition;
  Epoch epoch = 0;
  std::vector<std::string> rows;
  Wants wants;
  GYRE_FIELDS(id, partition, epoch, rows, wants)

  bool well_formed() const { return are_row_names(rows); }
};

// A Read that also asks the replica to refuse lower ballots from now on.
struct Prepare {
  RequestId id;
  PartitionKey partition;
  Ballot ballot;
  std::vector<std::string> rows;
  std::uint64_t bytes = 0;  // About what the round will move, which tells how long rivals wait.
  bool grows = false;       // It may add data, for which the disk needs room.
  Wants wants;
  GYRE_FIELDS(id, partition, ballot, rows, bytes, grows, wants)

  bool well_formed() const { return are_row_names(rows); }
};

// Answered by Accepted or a Refusal.
struct Accept {
  RequestId id;
  PartitionKey partition;
  Ballot ballot;
  std::string head;
  bool carries_on = false;  // The head has row changes from earlier rounds.
  bool grows = false;
  bool at_leisure = false;  // Enough other replicas are asked promptly.
  GYRE_FIELDS(id, partition, ballot, head, carries_on, grows, at_leisure)
};

// A majority accepted the head of `ballot`, so the changes it carries to `rows` may be applied.
struct Commit {
  PartitionKey partition;
  Ballot ballot;
  std::vector<std::string> rows;
  GYRE_FIELDS(partition, ballot, rows)

  bool well_formed() const { return are_row_names(rows); }
};

// No Accept will follow the Prepare of `ballot`, so rivals need not wait for one.
struct Release {
  PartitionKey partition;
  Ballot ballot;
  GYRE_FIELDS(partition, ballot)
};

using ReplicaRequest = std::variant<Read, Prepare, Accept, Commit, Release>;

inline const PartitionKey& partition_in(const ReplicaRequest& request) {
  return std::visit([](const auto& held) -> const PartitionKey& { return held.partition; },
                    request);
}

struct Snapshot {
  RequestId id;
  Record head;
  std::vector<Record> rows;           // Those asked for, in that order.
  std::optional<Ballot> purge_floor;  // Given with an absent head.
  GYRE_FIELDS(id, head, rows, purge_floor)

  // Its body is left empty, which no head's is. A witness does so only if it has no row changes.
  bool withholds_head() const { return head.body && head.body->empty(); }
};

struct Accepted {
  RequestId id;
  GYRE_FIELDS(id)
};

struct Refusal {
  enum class Cause : std::uint8_t { outbid, other_epoch, busy, too_large, disk_full, mending };

  RequestId id;
  Cause cause = Cause::busy;
  Ballot promised;
  GYRE_FIELDS(id, cause, promised)
};

// Only a hint to look again.
struct Changed {
  RequestId id;
  PartitionKey partition;
  GYRE_FIELDS(id, partition)
};

using ReplicaReply = std::variant<Snapshot, Accepted, Refusal, Changed>;

// Paxos on the ring that follows the ballot's epoch. A voter that refuses stays silent.
struct RingPrepare {
  Ballot ballot;
  GYRE_FIELDS(ballot)
};

struct RingPromise {
  Ballot ballot;
  Ballot accepted;
  std::optional<Ring> ring;
  std::vector<MemberNumber> recoverers;
  Epoch leap = 0;
  GYRE_FIELDS(ballot, accepted, ring, recoverers, leap)

  bool well_formed() const { return !ring || !find_flaw(*ring); }
};

struct RingAccept {
  Ballot ballot;
  Ring ring;
  GYRE_FIELDS(ballot, ring)

  bool well_formed() const { return !find_flaw(ring) && ring.epoch > ballot.epoch; }
};

struct RingAccepted {
  Ballot ballot;
  GYRE_FIELDS(ballot)
};

using VoteMessage = std::variant<RingPrepare, RingPromise, RingAccept, RingAccepted>;

// In each of these variants, an alternative's index is its tag on the wire: only append.
using Message = std::variant<ReplicaRequest, ReplicaReply, SyncMessage, VoteMessage, GossipMessage,
                             DiscoveryMessage>;

}  // namespace gyre
