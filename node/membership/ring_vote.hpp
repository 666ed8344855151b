#pragma once

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "node/wire/context.hpp"
#include "node/wire/quorum.hpp"
#include "storage/notes.hpp"

namespace gyre {

inline bool has_vote(const Member& member) {
  return member.state != MemberState::joining && !member.lost;
}

// Chooses the ring of epoch e+1 by one durable Paxos decision among the members of epoch e (in a
// joint epoch, the old ones) that are not lost. Any of them may propose.
//
// A recovery takes the place of that decision, with a leap of many epochs. It writes some voters
// off and needs all of the others. Only a ring's proposer can be the first to adopt it, and a node
// that promises to another drops its own attempt. So once all survivors have promised, none has
// adopted anything, and a recovery inherits nothing: it only leaps over what the dead may have
// adopted. Likewise an ordinary attempt that meets a recovery needs the promise of its proposer.
class RingVote {
 public:
  // `on_chosen` gets the ring that won, which may be another node's proposal.
  RingVote(const Context& context, RingBallots stored, Callback<Ring> on_chosen);

  // Starts an attempt, giving up any earlier one. It is a recovery if any are `written_off`.
  void propose(Ring next, std::vector<NodeId> written_off = {});

  // Gives up the attempt. If any voter has accepted its ring, so has this one: see unfinished().
  void withdraw() {
    if (attempt_ && !attempt_->on_offer) attempt_.reset();
  }

  // Likewise for a flush, whose attempt withdraw() leaves alone. `on_offer` runs if the voters have
  // nothing else to finish, just before they are asked to accept `next`.
  void propose_flush(Ring next, Task on_offer);
  void withdraw_flush() {
    if (attempt_ && attempt_->on_offer) attempt_.reset();
  }

  // Whether a ring may yet be chosen with no further request, as far as this node is involved.
  bool is_open() const { return has_unfinished() || (attempt_ && is_current(attempt_->ballot)); }

  // Asks again the voters that have not answered.
  void repeat();

  // A ring to propose, if this voter holds something that was never decided. Otherwise that would
  // lie in wait for the next change, however much later.
  std::optional<Ring> unfinished() const;
  bool has_unfinished() const;

  // It has promised to another node, which should be given time to finish.
  bool is_yielding() const;

  // Those known to have had a recovery accepted in this epoch.
  std::vector<NodeId> recoverers() const;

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
    Epoch leap = 0;
    std::set<NodeId> promisers;
    Task on_offer;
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
  std::set<std::pair<Epoch, MemberNumber>> recoverers_heard_of_;
  Epoch chosen_in_ = 0;
  unsigned rivals_ = 0;
  Instant yields_until_ = Instant::min();
};

}  // namespace gyre
