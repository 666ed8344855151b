#include "node/membership/driver.hpp"

#include <algorithm>

#include "node/handoff/duties.hpp"

namespace gyre {
namespace {

// Nodes that start within this time of each other join in one transition.
constexpr Duration kGathering = 200ms;
constexpr Duration kStepInAfter = 1s;
constexpr Duration kFirstPatience = 1s;
constexpr Duration kMostPatience = 8s;

}  // namespace

Change wanted_change(const Topology& topology, const Gossiper& gossiper) {
  const Ring& ring = topology.ring();
  Change change;
  std::vector<NodeId> leavers;
  for (const auto& [id, state] : gossiper.nodes()) {
    if (topology.member(id) != nullptr) {
      if (state.leaving) leavers.push_back(id);
    } else if (!state.down && std::count(ring.removed.begin(), ring.removed.end(), id) == 0) {
      change.join.push_back({id, state.profile});
    }
  }
  for (const auto id : leavers) {
    change.leave.push_back(id);
    if (!ring.joint && find_obstacle(ring, change)) change.leave.pop_back();
  }
  if (!ring.joint && !change.empty() && find_obstacle(ring, change)) return {};
  return change;
}

Driver::Driver(const Context& context, const Gossiper& gossiper, RingVote& vote)
    : context_(context), gossiper_(gossiper), vote_(vote) {}

void Driver::tick() {
  const Topology& topology = *context_.standing.topology;
  if (topology.member(context_.standing.id) == nullptr) return;
  if (epoch_ != topology.epoch()) {
    epoch_ = topology.epoch();
    must_sync_ = topology.ring().joint ? members_that_sync(topology) : std::vector<NodeId>();
    left_alone_ = topology.ring().joint ? members_left_alone(topology) : std::vector<NodeId>();
    propose_at_.reset();
  }
  if (!is_due()) return propose_at_.reset();

  const Instant now = context_.runtime.now();
  if (!propose_at_) {
    propose_at_ = now + wait_before_proposing();
    patience_ = kFirstPatience;
  }
  if (now < *propose_at_) return vote_.repeat();
  const Ring& ring = topology.ring();
  vote_.propose(ring.joint ? commit_transition(ring)
                           : begin_transition(ring, wanted_change(topology, gossiper_)));
  propose_at_ =
      context_.runtime.now() + context_.runtime.random().between(patience_, 2 * patience_);
  patience_ = std::min(2 * patience_, kMostPatience);
}

bool Driver::is_due() const {
  const Topology& topology = *context_.standing.topology;
  if (!topology.ring().joint) return !wanted_change(topology, gossiper_).empty();
  // Afterwards it would have nobody to mend from.
  if (std::any_of(left_alone_.begin(), left_alone_.end(), [&](NodeId id) {
        const NodeState* state = gossiper_.find(id);
        return state == nullptr || state->mending;
      })) {
    return false;
  }
  // Two that are damaged alike may both need the old copy.
  const auto& members = topology.ring().members;
  if (std::count_if(members.begin(), members.end(), [&](const Member& member) {
        const NodeState* state = gossiper_.find(member.id);
        return member.state != MemberState::leaving && state != nullptr && !state->down &&
               state->mending;
      }) > 1) {
    return false;
  }
  return std::all_of(must_sync_.begin(), must_sync_.end(), [&](NodeId id) {
    const NodeState* state = gossiper_.find(id);
    return state != nullptr && state->synced_epoch == epoch_;
  });
}

Duration Driver::wait_before_proposing() {
  const Ring& ring = context_.standing.topology->ring();
  const auto ahead = std::count_if(ring.members.begin(), ring.members.end(), [&](const Member& m) {
    const NodeState* state = gossiper_.find(m.id);
    return m.number < context_.standing.number && state != nullptr && !state->down;
  });
  return (ring.joint ? 0ms : kGathering) + ahead * kStepInAfter;
}

}  // namespace gyre
