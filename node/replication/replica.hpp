#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "node/replication/partitions.hpp"
#include "node/replication/span_set.hpp"
#include "node/replication/watchers.hpp"
#include "node/wire/context.hpp"

namespace gyre {

// What a node holds to for all its partitions. It changes only while no shard is running.
struct Pledges {
  SpanSet doubts;  // Where it may have forgotten what it accepted. It refuses every request there.
  Ballot fence;    // Promised for every partition. At a start, at least all earlier promises.
  Ballot purge_floor;
};

// The acceptor's side of every partition's register. A reply reflects every earlier write to the
// partition, and leaves only once those are synced.
class Replica {
 public:
  // `ceiling` is the stored one.
  Replica(const ThreadContext& context, ShardStore& store, Partitions& partitions,
          const Pledges& pledges, std::uint64_t ceiling);

  void receive(NodeId from, ReplicaRequest& request);

  // Counts all received, which tells background work how busy clients are.
  std::uint64_t requests() const { return requests_; }

  // Whether it would answer for the partition now.
  bool serves(const PartitionKey& key) const { return !objection(key, context_.standing.epoch()); }

  // The effects of all below last once the store's writes so far are synced.

  // Stores a head whose ballot a majority is known to have accepted. Only from within a visit.
  void install_chosen(Partitions::Partition& partition, const Record& head);

  // After a restart, it counts as promised, and this node's ballots are higher.
  void remember(const Ballot& ballot) { raise_ceiling_over(ballot); }

 private:
  using Partition = Partitions::Partition;
  struct Waiting {
    NodeId from;
    Prepare prepare;
  };
  struct HeldReply {
    NodeId to;
    ReplicaReply reply;
    Haste haste;
  };
  struct Booking {
    Ballot ballot;
    std::uint64_t bytes;
    Instant until;
  };

  void handle_inbox();
  void handle(NodeId from, Read& read);
  void handle(NodeId from, Prepare& prepare);
  void handle(NodeId from, Accept& accept);
  void handle(NodeId from, Commit& commit);
  void handle(NodeId from, Release& release);

  void apply_changes(Partition& partition, const Ballot& chosen,
                     const std::vector<std::string>& names, const Partitions::Rows& rows);

  bool congested() const;
  bool turn_away_if_congested(NodeId from, RequestId id);
  std::optional<Refusal::Cause> objection(const PartitionKey& key, Epoch epoch) const;
  bool lacks_room(bool grows) const;
  bool book_room(const Ballot& ballot, std::uint64_t bytes);
  std::uint64_t end_booking(const Ballot& ballot);
  std::uint64_t unbooked_room();
  bool has_room_for(const Accept& accept);
  Snapshot look_for(NodeId asker, RequestId id, Wants wants, const Partition& partition,
                    Partitions::Rows rows);
  std::optional<Refusal::Cause> objection(const Partition& partition, const Ballot& ballot) const;
  void refuse(NodeId to, RequestId id, Refusal::Cause cause, const Ballot& promised);
  void reply_when_synced(NodeId to, Store::Sequence sequence, ReplicaReply&& reply,
                         Haste haste = Haste::prompt);
  void send_held(Store::Sequence sequence);
  Store::Sequence raise_ceiling_over(const Ballot& ballot);

  void wait_for_turn(const Partition& partition, Waiting waiting);
  void end_overdue_turns_soon();
  void pass_turn(Partition& partition);

  ThreadContext context_;
  ShardStore& store_;
  Partitions& partitions_;
  const Pledges& pledges_;
  Watchers watchers_{context_};
  std::vector<std::pair<NodeId, ReplicaRequest>> inbox_;
  bool inbox_deferred_ = false;
  std::uint64_t requests_ = 0;
  std::map<Store::Sequence, std::vector<HeldReply>> held_;  // Until that is synced.
  std::size_t held_count_ = 0;
  std::size_t last_held_together_ = 0;
  std::uint64_t synced_ceiling_;
  std::uint64_t written_ceiling_;
  Store::Sequence ceiling_write_ = 0;
  std::map<std::string, std::vector<Waiting>> waiting_;  // By head key; one for each coordinator.
  bool watching_turns_ = false;
  std::vector<Booking> bookings_;  // Disk space for large rounds whose Accept is still to come.
};

}  // namespace gyre
