#pragma once

#include <map>
#include <string>
#include <vector>

#include "node/replication/partitions.hpp"

namespace gyre {

// The acceptor's side of every partition's register. A reply reflects every earlier write to the
// partition, and leaves only once those are synced.
class Replica {
 public:
  // `ceiling` is the stored PromiseCeiling.
  Replica(const Context& context, Partitions& partitions, std::uint64_t ceiling);

  void receive(NodeId from, ReplicaRequest& request);

  // Stores a head whose ballot a majority is known to have accepted. Only from within a visit.
  void install_chosen(Partitions::Partition& partition, Record head);

 private:
  using Partition = Partitions::Partition;
  struct Waiting {
    NodeId from;
    Prepare prepare;
  };

  void handle_inbox();
  void handle(NodeId from, Read& read);
  void handle(NodeId from, Prepare& prepare);
  void handle(NodeId from, Accept& accept);
  void handle(NodeId from, Commit& commit);
  void handle(NodeId from, Release& release);

  bool turn_away_if_congested(NodeId from, RequestId id);
  std::optional<Refusal::Cause> objection(const Partition& partition, Epoch epoch) const;
  std::optional<Refusal::Cause> objection(const Partition& partition, const Ballot& ballot) const;
  void refuse(NodeId to, RequestId id, Refusal::Cause cause, const Ballot& promised);
  void reply_when_synced(NodeId to, Store::Sequence sequence, ReplicaReply reply);
  Store::Sequence raise_ceiling_over(const Ballot& ballot);

  void wait_for_turn(const Partition& partition, Waiting waiting);
  void end_overdue_turns_soon();
  void pass_turn(Partition& partition);

  Context context_;
  Partitions& partitions_;
  std::vector<std::pair<NodeId, ReplicaRequest>> inbox_;
  bool inbox_deferred_ = false;
  std::uint64_t synced_ceiling_;
  std::uint64_t written_ceiling_;
  Store::Sequence ceiling_write_ = 0;
  std::map<std::string, std::vector<Waiting>> waiting_;  // By head key; one for each coordinator.
  bool watching_turns_ = false;
};

}  // namespace gyre
