#include "node/membership/course.hpp"

#include <algorithm>

#include "node/handoff/duties.hpp"

namespace gyre {
namespace {

using Kind = ChangeRequest::Kind;

// A node that a transition needs is given as long to return as the transition had run, which is the
// work that setting it aside would waste.
constexpr Duration kLeastPatience = 20s;
constexpr Duration kMostPatienceWhileOthersWait = 10min;
constexpr Duration kPatienceWhileKeysAreBlocked = 5s;

// A transition that has done so little after so long starts over to take in what has come since:
// two plans would move much of the data twice.
constexpr double kMostProgressToMerge = 0.1;
constexpr Duration kLeastTimeToMerge = 2s;

bool blocks_keys(const Topology& joint, const std::set<NodeId>& down) {
  return std::ranges::any_of(joint.routes_by_placement(), [&](std::span<const Route> routes) {
    return std::ranges::any_of(routes, [&](const Route& route) {
      return route.moving() && has_majority(joint, route.current, down) &&
             !has_majority(joint, route.next, down);
    });
  });
}

}  // namespace

Course::Course(const Context& context, const Gossiper& gossiper)
    : context_(context), gossiper_(gossiper), topology_(context.standing.topology) {
  if (ring().joint) {
    committed_ = commit_transition(ring());
    fetchers_ = shares_to_sync(*topology_);
    left_alone_ = members_left_alone(*topology_);
  }
}

void Course::carry_on_from(const Course& earlier) {
  if (earlier.ring().stage() != ring().stage()) return;
  blocks_keys_since_ = earlier.blocks_keys_since_;
  down_since_ = earlier.down_since_;
}

void Course::review(const RingVote& vote) {
  recoverers_ = vote.recoverers();
  voting_ = vote.is_open();
  Wishes wishes = gather_wishes(ring(), gossiper_);
  if (wishes == wishes_) return;
  if (ring().joint && wishes.down != wishes_.down) {
    blocks_keys_since_ = blocks_keys(*topology_, wishes.down)
                             ? std::optional(blocks_keys_since_.value_or(context_.runtime.now()))
                             : std::nullopt;
    std::erase_if(down_since_,
                  [&](const auto& since) { return !wishes.down.contains(since.first); });
    for (const NodeId id : wishes.down) down_since_.try_emplace(id, context_.runtime.now());
  }
  wishes_ = std::move(wishes);
  agenda_ = committed_ ? admit_wishes(*committed_, gather_wishes(*committed_, gossiper_))
                       : admit_wishes(ring(), wishes_);
  feasible_agenda_.reset();
}

const Agenda& Course::feasible_agenda() const {
  if (ring().joint) return agenda_;
  if (!feasible_agenda_) feasible_agenda_ = draw_up_agenda(ring(), wishes_);
  return *feasible_agenda_;
}

Course::Step Course::next_step() const {
  if (!written_off().empty()) return Step::declare_lost;
  if (is_aborting()) return Step::abort;
  if (!ring().joint) return agenda_.change.empty() ? Step::none : Step::begin;
  if (blocks_keys_since_) {
    if (context_.runtime.now() - *blocks_keys_since_ >= kPatienceWhileKeysAreBlocked) {
      return Step::set_aside;
    }
  } else if (is_ready_to_commit()) {
    return Step::commit;
  }

  const auto removals = wishes_.subjects(Kind::remove);
  for (const NodeId id : absentees()) {
    const Instant since = down_since_.at(id);
    if (std::ranges::count(removals, id) > 0 || is_supplanted(id) ||
        std::ranges::count(wishes_.joins, id, &Candidate::replaces) > 0 ||
        context_.runtime.now() - since >= patience_with(since)) {
      return Step::set_aside;
    }
  }
  return is_worth_merging() ? Step::set_aside : Step::none;
}

std::optional<Ring> Course::ring_after(Step step) const {
  if (step == Step::abort) return abort_changes(ring(), wishes_.joins);
  if (step == Step::commit) return committed_;
  if (step == Step::begin) {
    if (feasible_agenda().change.empty()) return std::nullopt;
    Ring joint = begin_transition(ring(), feasible_agenda().change);
    joint.begun_at = context_.standing.counter();
    return joint;
  }
  if (step == Step::declare_lost) return declare_lost(ring(), written_off());
  Ring stable = undo_transition(ring());
  for (const NodeId id : wishes_.subjects(Kind::remove)) {
    if (find_member(stable.members, id) == nullptr && !find_parting(stable, id)) {
      stable.removed.push_back({id, Parting::removed});
    }
  }
  return stable;
}

std::vector<NodeId> Course::written_off() const {
  auto dead = wishes_.subjects(Kind::lose);
  std::erase_if(dead, [&](NodeId id) { return !wishes_.down.contains(id); });
  if (dead.empty() || find_flaw(declare_lost(ring(), dead))) {
    return {};
  }
  return dead;
}

bool Course::has_synced(NodeId node) const {
  const NodeState* state = gossiper_.find(node);
  return state != nullptr && state->synced_epoch == ring().stage();
}

std::vector<NodeId> Course::absentees() const {
  std::vector<NodeId> absent;
  for (const NodeId id : wishes_.down) {
    if (topology_->member(id)->state == MemberState::joining ||
        (fetchers_.contains(id) && !has_synced(id))) {
      absent.push_back(id);
    }
  }
  return absent;
}

std::optional<NodeId> Course::mender_in_the_way() const {
  // Afterwards it would have nobody to mend from.
  for (const NodeId id : left_alone_) {
    const NodeState* state = gossiper_.find(id);
    if (state == nullptr || state->mending) return id;
  }
  // Two that are damaged alike may both need the old copy.
  bool one_mends = false;
  for (const Member& member : ring().members) {
    if (member.state == MemberState::leaving || wishes_.down.contains(member.id)) continue;
    if (gossiper_.find(member.id)->mending && std::exchange(one_mends, true)) return member.id;
  }
  return std::nullopt;
}

bool Course::is_ready_to_commit() const {
  return std::ranges::all_of(fetchers_, [&](const auto& one) { return has_synced(one.first); }) &&
         absentees().empty() && !mender_in_the_way();
}

Duration Course::patience_with(Instant down_since) const {
  const Duration patience = std::max(kLeastPatience, age() - (context_.runtime.now() - down_since));
  return agenda_.change.empty() ? patience : std::min(patience, kMostPatienceWhileOthersWait);
}

// A new node has its address, so it has most likely been wiped.
bool Course::is_supplanted(NodeId node) const {
  const std::string address = name_of(node, gossiper_);
  return std::ranges::any_of(wishes_.joins, [&](const Candidate& joiner) {
    return name_of(joiner.id, gossiper_) == address;
  });
}

Duration Course::age() const {
  const auto now = context_.standing.counter();
  return Duration(now - std::min(now, ring().begun_at));
}

bool Course::is_worth_merging() const {
  if (agenda_.change.empty() || !wishes_.down.empty() || age() < kLeastTimeToMerge) return false;
  // Silence is no sign of slowness: in a large cluster, progress takes a while to be heard of.
  const bool all_heard = std::ranges::all_of(fetchers_, [&](const auto& fetcher) {
    return gossiper_.find(fetcher.first)->transfer.epoch == ring().stage();
  });
  if (!all_heard || progress() >= kMostProgressToMerge) return false;
  const Ring undone = undo_transition(ring());
  return admit_wishes(undone, gather_wishes(undone, gossiper_)).holds.empty();
}

double Course::progress() const {
  double all = 0;
  double done = 0;
  for (const auto& [id, share] : fetchers_) {
    all += share;
    const NodeState* state = gossiper_.find(id);
    if (has_synced(id)) {
      done += share;
    } else if (state != nullptr && state->transfer.epoch == ring().stage()) {
      done += share * state->transfer.permille / 1000;
    }
  }
  return all > 0 ? done / all : 0;
}

bool Course::is_settled() const {
  return !ring().joint && !voting_ && agenda_.empty() && next_step() == Step::none;
}

std::optional<NodeId> Course::missing_survivor() const {
  const auto dead = written_off();
  for (const NodeId id : wishes_.down) {
    if (has_vote(*topology_->member(id)) && std::ranges::count(dead, id) == 0) return id;
  }
  return std::nullopt;
}

bool Course::has_quorum() const {
  return written_off().empty() ? has_voting_majority() : !missing_survivor();
}

bool Course::has_voting_majority() const {
  std::size_t voters = 0;
  std::size_t up = 0;
  for (const Member& member : ring().members) {
    if (!has_vote(member)) continue;
    ++voters;
    up += wishes_.down.contains(member.id) ? 0 : 1;
  }
  return up >= majority_of(voters);
}

}  // namespace gyre
