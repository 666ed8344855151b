#include "node/membership/ring_vote.hpp"

#include <algorithm>
#include <utility>

namespace gyre {

RingVote::RingVote(const Context& context, RingBallots stored, Callback<Ring> on_chosen)
    : context_(context), ballots_(std::move(stored)), on_chosen_(std::move(on_chosen)) {
  context_.standing.observe(ballots_.promised.counter);
}

void RingVote::receive(NodeId from, VoteMessage& message) {
  std::visit([&](auto& held) { handle(from, held); }, message);
}

// The voter.

bool RingVote::promise(const Ballot& ballot) {
  if (ballot.epoch != context_.standing.epoch() || ballot < ballots_.promised) return false;
  if (ballots_.promised.epoch != ballot.epoch) ballots_ = {};
  ballots_.promised = ballot;
  return true;
}

void RingVote::handle(NodeId from, const RingPrepare& prepare) {
  if (!promise(prepare.ballot)) return;
  save_and_reply(from, RingPromise{prepare.ballot, ballots_.accepted, ballots_.ring});
}

void RingVote::handle(NodeId from, RingAccept& accept) {
  if (!promise(accept.ballot)) return;
  ballots_.accepted = accept.ballot;
  ballots_.ring = std::move(accept.ring);
  save_and_reply(from, RingAccepted{accept.ballot});
}

void RingVote::save_and_reply(NodeId to, VoteMessage reply) {
  context_.store.when_synced(save(context_.store, ballots_),
                             [this, to, reply = std::move(reply)]() mutable {
                               context_.messenger.send(to, std::move(reply));
                             });
}

// The proposer.

void RingVote::propose(Ring next, std::vector<NodeId> written_off) {
  attempt_ = {context_.standing.fresh_ballot(), std::move(next), std::move(written_off)};
  ask(RingPrepare{attempt_->ballot});
}

void RingVote::ask(VoteMessage request) {
  ReplicaSet voters;
  for (const auto& member : context_.standing.topology->ring().members) {
    if (has_vote(member) && std::ranges::count(attempt_->written_off, member.id) == 0) {
      voters.push_back(member.number);
    }
  }
  attempt_->request = std::move(request);
  attempt_->quorum = Quorum(context_.standing, voters);
  attempt_->quorum.ask_all(context_.messenger, attempt_->request);
}

void RingVote::repeat() {
  if (attempt_ && is_current(attempt_->ballot)) {
    attempt_->quorum.repeat(context_.messenger, attempt_->request);
  }
}

bool RingVote::is_current(const Ballot& ballot) const {
  return attempt_ && attempt_->ballot == ballot && ballot.epoch == context_.standing.epoch();
}

bool RingVote::has_quorum() const {
  const Quorum& quorum = attempt_->quorum;
  return attempt_->written_off.empty() ? quorum.reached() : quorum.granted() == quorum.size();
}

void RingVote::handle(NodeId from, RingPromise& promise) {
  if (!is_current(promise.ballot) || attempt_->accepting || !attempt_->quorum.grant(from)) return;
  if (promise.ring && promise.accepted > attempt_->inherited_from) {
    attempt_->inherited_from = promise.accepted;
    attempt_->ring = std::move(*promise.ring);
  }
  if (!has_quorum()) return;
  attempt_->accepting = true;
  ask(RingAccept{attempt_->ballot, attempt_->ring});
}

void RingVote::handle(NodeId from, const RingAccepted& accepted) {
  if (!is_current(accepted.ballot) || !attempt_->accepting || !attempt_->quorum.grant(from)) return;
  if (!has_quorum()) return;
  Ring chosen = std::move(attempt_->ring);
  attempt_.reset();
  on_chosen_(std::move(chosen));
}

}  // namespace gyre
