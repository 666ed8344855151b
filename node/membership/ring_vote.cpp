#include "node/membership/ring_vote.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Past far more rings than the written-off could have chosen unseen. Where it lands differs by
// proposer, so that if both sides of a split recover, one is ahead when they meet.
Epoch leap_from(Epoch epoch, MemberNumber proposer) {
  constexpr Epoch kLeast = 1000;
  constexpr Epoch kStride = 100'000;
  constexpr Epoch kApart = 50;
  return ((epoch + kLeast) / kStride + 1) * kStride +
         static_cast<std::uint32_t>(proposer) * kApart % kStride;
}

// Doubles with each rival in an epoch, so that however slow a vote is, one gets the time for it.
constexpr Duration kFirstYield = 1s;
constexpr unsigned kMostYieldDoublings = 5;

}  // namespace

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
  if (ballot.epoch == chosen_in_) return false;  // It is about to adopt what it chose.
  if (ballots_.promised.epoch != ballot.epoch) {
    ballots_ = {};
    rivals_ = 0;
  }
  if (ballot.node != context_.standing.number) {
    if (ballot != ballots_.promised) ++rivals_;
    const Duration yield =
        kFirstYield * (1U << std::min(std::max(rivals_, 1U) - 1, kMostYieldDoublings));
    yields_until_ = context_.runtime.now() + context_.runtime.random().between(yield, 2 * yield);
  }
  if (attempt_ && attempt_->ballot < ballot) attempt_.reset();
  ballots_.promised = ballot;
  return true;
}

void RingVote::handle(NodeId from, const RingPrepare& prepare) {
  if (!promise(prepare.ballot)) return;
  save_and_reply(from, RingPromise{prepare.ballot, ballots_.accepted, ballots_.ring,
                                   ballots_.recoverers, ballots_.leap});
}

void RingVote::handle(NodeId from, RingAccept& accept) {
  if (!promise(accept.ballot)) return;
  if (accept.ring.epoch == accept.ballot.epoch + 1) {
    ballots_.accepted = accept.ballot;
    ballots_.ring = std::move(accept.ring);
  } else {
    ballots_.leap = std::max(ballots_.leap, accept.ring.epoch);
    std::erase(ballots_.recoverers, accept.ballot.node);
    ballots_.recoverers.push_back(accept.ballot.node);
  }
  save_and_reply(from, RingAccepted{accept.ballot});
}

void RingVote::save_and_reply(NodeId to, VoteMessage reply) {
  context_.store.when_synced(save(context_.store, ballots_),
                             [this, to, reply = std::move(reply)]() mutable {
                               context_.messenger.send(to, std::move(reply));
                             });
}

bool RingVote::is_yielding() const {
  return ballots_.promised.epoch == context_.standing.epoch() &&
         context_.runtime.now() < yields_until_;
}

bool RingVote::has_unfinished() const {
  const Ring& ring = context_.standing.topology->ring();
  return ballots_.promised.epoch == ring.epoch &&
         (ballots_.ring || (!ballots_.recoverers.empty() && !ring.joint));
}

std::optional<Ring> RingVote::unfinished() const {
  if (!has_unfinished()) return std::nullopt;
  Ring ring = ballots_.ring.value_or(context_.standing.topology->ring());
  ring.epoch = context_.standing.epoch() + 1;
  return ring;
}

// The proposer.

void RingVote::propose(Ring next, std::vector<NodeId> written_off) {
  // Its own promise may come after those of a majority.
  for (const MemberNumber number : ballots_.recoverers) {
    recoverers_heard_of_.emplace(ballots_.promised.epoch, number);
  }
  attempt_ = {context_.standing.fresh_ballot(), std::move(next), std::move(written_off)};
  ask(RingPrepare{attempt_->ballot});
}

void RingVote::propose_flush(Ring next, Task on_offer) {
  propose(std::move(next));
  if (attempt_) attempt_->on_offer = std::move(on_offer);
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

std::vector<NodeId> RingVote::recoverers() const {
  const Topology& topology = *context_.standing.topology;
  std::vector<NodeId> ids;
  for (const auto& [epoch, number] : recoverers_heard_of_) {
    const Member* member = topology.member(number);
    if (epoch == topology.epoch() && member != nullptr) ids.push_back(member->id);
  }
  return ids;
}

void RingVote::handle(NodeId from, RingPromise& promise) {
  if (!is_current(promise.ballot) || attempt_->accepting || !attempt_->quorum.grant(from)) return;
  const bool recovers = !attempt_->written_off.empty();
  attempt_->promisers.insert(from);
  for (const MemberNumber number : promise.recoverers) {
    recoverers_heard_of_.emplace(promise.ballot.epoch, number);
  }
  attempt_->leap = std::max(attempt_->leap, promise.leap);
  if (!recovers && promise.ring && promise.accepted > attempt_->inherited_from) {
    attempt_->inherited_from = promise.accepted;
    attempt_->ring = std::move(*promise.ring);
  }
  if (!has_quorum()) return;
  if (recovers) {
    attempt_->ring.epoch =
        leap_from(std::max(attempt_->ring.epoch, attempt_->leap), context_.standing.number);
  } else if (!std::ranges::all_of(recoverers(),
                                  [&](NodeId id) { return attempt_->promisers.contains(id); })) {
    return;
  }
  attempt_->accepting = true;
  if (attempt_->on_offer && attempt_->inherited_from == Ballot()) attempt_->on_offer();
  ask(RingAccept{attempt_->ballot, attempt_->ring});
}

void RingVote::handle(NodeId from, const RingAccepted& accepted) {
  if (!is_current(accepted.ballot) || !attempt_->accepting || !attempt_->quorum.grant(from)) return;
  if (!has_quorum()) return;
  Ring chosen = std::move(attempt_->ring);
  chosen_in_ = attempt_->ballot.epoch;
  attempt_.reset();
  on_chosen_(std::move(chosen));
}

}  // namespace gyre
