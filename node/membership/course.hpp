#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/membership/agenda.hpp"
#include "node/membership/ring_vote.hpp"

namespace gyre {

inline constexpr const char* kNoVotingMajority =
    "the ring cannot change while half or more of its members are down. Start them or, if they are "
    "dead for good, run `gyre recover`.";

// Empty unless the node's transfer has a stall.
std::string explain_transfer_stall(const NodeState& fetcher, const Gossiper& gossiper);

// Where the ring should go from this epoch, by what gossip says now.
class Course {
 public:
  enum class Step : std::uint8_t {
    none,
    begin,
    commit,
    set_aside,  // Undo the transition, and plan again with whatever is still wished for.
    abort,
    declare_lost,
    finish_vote,  // Never the course's own: see RingVote::unfinished().
  };

  // For the standing's present ring.
  Course(const Context& context, const Gossiper& gossiper);

  // Goes on counting how long members have been down, if only flushes came in between.
  void carry_on_from(const Course& earlier);

  Epoch epoch() const { return topology_->epoch(); }

  // Takes in what gossip and the vote say now. All below answers as of the last call.
  void review(const RingVote& vote);

  const Wishes& wishes() const { return wishes_; }

  // What waits to begin. In a joint epoch, after its commit.
  const Agenda& agenda() const { return agenda_; }

  // Without what could not finish for the members that are down. That takes planning, which in a
  // large cluster holds a node up, so not all should ask at once.
  const Agenda& feasible_agenda() const;

  Step next_step() const;
  std::optional<Ring> ring_after(Step step) const;  // Empty if nothing can begin after all.

  // The dead that an operator wants declared lost. They have no say in that step.
  std::vector<NodeId> written_off() const;

  // The members that the commit waits for, with the part of all keys that each fetches.
  const std::map<NodeId, double>& fetchers() const { return fetchers_; }

  // The members that are down, and without which the transition is not committed. A dead joiner is
  // one even if it has synced, or the cluster would gain a member only to mourn it.
  std::vector<NodeId> absentees() const;

  // How much of the transition's data has moved, from 0 to 1.
  double progress() const;

  bool is_settled() const;
  bool is_aborting() const { return !wishes_.subjects(ChangeRequest::Kind::abort).empty(); }
  bool has_voting_majority() const;

  // Whether enough voters are up to decide the next step.
  bool has_quorum() const;

  // Why what is running or waiting does not get on, with the remedy. Empty if it does.
  std::string explain_stall() const;

 private:
  const Ring& ring() const { return topology_->ring(); }
  bool has_synced(NodeId node) const;
  std::optional<NodeId> missing_survivor() const;
  bool is_ready_to_commit() const;
  std::optional<NodeId> mender_in_the_way() const;
  Duration patience_with(Instant down_since) const;
  bool is_supplanted(NodeId node) const;
  Duration age() const;
  bool is_worth_merging() const;

  Context context_;
  const Gossiper& gossiper_;
  std::shared_ptr<const Topology> topology_;
  std::optional<Ring> committed_;  // In a joint epoch.
  std::map<NodeId, double> fetchers_;
  std::vector<NodeId> left_alone_;

  std::vector<NodeId> recoverers_;
  bool voting_ = false;
  Wishes wishes_;
  Agenda agenda_;
  mutable std::optional<Agenda> feasible_agenda_;
  // Since when some keys have had a majority of their old replicas up, but not of their new.
  std::optional<Instant> blocks_keys_since_;
  std::map<NodeId, Instant> down_since_;
};

}  // namespace gyre
