#pragma once

#include <optional>
#include <vector>

#include "node/wire/context.hpp"
#include "node/wire/quorum.hpp"
#include "storage/notes.hpp"

namespace gyre {

inline bool has_vote(const Member& member) {
  return member.state != MemberState::joining && !member.lost;
}

// Chooses the ring of epoch e+1 by one durable Paxos decision among the members of epoch e (in a
// joint epoch, the old ones) that are not lost. Any member may propose.
class RingVote {
 public:
  // `on_chosen` gets the ring that won, which may be another node's proposal.
  RingVote(const Context& context, RingBallots stored, Callback<Ring> on_chosen);

  // Starts an attempt, giving up any earlier one. If some members are `written_off`, it takes all
  // of the others instead of a majority: that meets every quorum that any of them was part of.
  void propose(Ring next, std::vector<NodeId> written_off = {});

  // Asks again the voters that have not answered.
  void repeat();

  void receive(NodeId from, VoteMessage& message);

 private:
  struct Attempt {
    Ballot ballot;
    Ring ring;
    std::vector<NodeId> written_off;
    Ballot inherited_from;  // The ballot under which a voter had accepted `ring`, if any had.
    bool accepting = false;
    Message request;
    Quorum quorum;
  };

  void handle(NodeId from, const RingPrepare& prepare);
  void handle(NodeId from, RingAccept& accept);
  void handle(NodeId from, RingPromise& promise);
  void handle(NodeId from, const RingAccepted& accepted);

  bool promise(const Ballot& ballot);
  void save_and_reply(NodeId to, VoteMessage reply);
  bool is_current(const Ballot& ballot) const;
  bool has_quorum() const;
  void ask(VoteMessage request);

  Context context_;
  RingBallots ballots_;
  Callback<Ring> on_chosen_;
  std::optional<Attempt> attempt_;
};

}  // namespace gyre
