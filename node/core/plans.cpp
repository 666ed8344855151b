#include "node/core/plans.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace gyre {
namespace {

// What one node moves when nothing holds it back, with small values on modest hardware.
constexpr double kUsualBytesPerSecond = 50 << 20U;
constexpr double kSecondsToVote = 0.5;

// The size of one copy of all keys, going by what the live nodes store. This node's own figure is
// the freshest.
double bytes_of_one_copy(const ClusterView& view, const Keyspace& keyspace) {
  double bytes = 0;
  double owned = 0;
  for (const auto& [number, share] : view.topology.ownership(keyspace)) {
    const NodeId id = view.topology.member(number)->id;
    if (share == 0 || !view.is_up(id)) continue;
    const auto load = static_cast<double>(view.gossiper.find(id)->load_bytes);
    if (id == view.gossiper.self().id) return load / share;
    bytes += load;
    owned += share;
  }
  return owned > 0 ? bytes / owned : 0;
}

using Moves = std::map<std::pair<MemberNumber, MemberNumber>, double>;

// A node that syncs a range draws on all its live replicas alike.
Moves moves_of(const Topology& joint, const Keyspace& keyspace, const std::set<NodeId>& down) {
  Moves moves;
  for (const Route& route : joint.routes(keyspace)) {
    const auto sources = static_cast<double>(count_up(joint, route.current, down));
    for (const MemberNumber gainer : route.next) {
      if (!route.gained_by(gainer)) continue;
      for (const MemberNumber source : route.current) {
        if (down.contains(joint.member(source)->id)) continue;
        moves[{source, gainer}] += route.range.fraction() / sources;
      }
    }
  }
  return moves;
}

double estimate_seconds(const Moves& moves, double copy_bytes, const StreamLimit& limit) {
  std::map<MemberNumber, double> sent;
  std::map<MemberNumber, double> received;
  double most = 0;
  for (const auto& [between, fraction] : moves) {
    most = std::max({most, sent[between.first] += fraction, received[between.second] += fraction});
  }
  const auto allowed = static_cast<double>(limit.bytes_per_second);
  const double rate = allowed > 0 ? std::min(allowed, kUsualBytesPerSecond) : kUsualBytesPerSecond;
  return kSecondsToVote + most * copy_bytes / rate;
}

const char* role_of(const Member* before, const Member* after) {
  if (before == nullptr) return "joins";
  if (after == nullptr) return "leaves";
  return before->profile.weight == after->profile.weight ? "stays" : "reweighted";
}

}  // namespace

Exposed exposure_of(const Topology& topology, const std::set<NodeId>& down) {
  Exposed worst;
  const auto tables = topology.routes_by_placement();
  for (std::size_t i = 0; i < tables.size(); ++i) {
    Exposed exposed;
    for (const Route& route : tables[i]) {
      const std::size_t up = count_up(topology, route.current, down);
      const double keys = route.range.fraction();
      if (up < replicas_wanted(topology.ring().placements[i])) exposed.under_replicated += keys;
      if (!has_majority(topology, route.current, down)) exposed.without_majority += keys;
      if (up == 0) exposed.without_copy += keys;
    }
    worst = {std::max(worst.under_replicated, exposed.under_replicated),
             std::max(worst.without_majority, exposed.without_majority),
             std::max(worst.without_copy, exposed.without_copy)};
  }
  return worst;
}

Json plan_report(const ClusterView& view, const Plan& plan) {
  const Ring& ring = plan.joint.ring();
  const Keyspace& keyspace = ring.keyspaces.front();
  Ring undone = undo_transition(ring);
  for (Member& member : undone.members) member.lost = false;
  Topology before(std::move(undone));
  Topology after(commit_transition(ring));
  if (plan.undoes) std::swap(before, after);

  std::set<NodeId> down = gather_wishes(ring, view.gossiper).down;
  down.erase(kPreviewedJoiner);
  const auto address_of = [&](NodeId id) {
    const NodeState* state = view.gossiper.find(id);
    return id == kPreviewedJoiner ? plan.joiner_address : state != nullptr ? state->address : "";
  };
  const auto text_of = [](NodeId id) { return id && id != kPreviewedJoiner ? to_string(id) : ""; };

  auto owns_before = before.ownership(keyspace);
  auto owns_after = after.ownership(keyspace);
  Json nodes = Json::array();
  for (const Member& member : ring.members) {
    const Member* was = before.member(member.id);
    const Member* will_be = after.member(member.id);
    if (was == nullptr && will_be == nullptr) continue;
    nodes.push_back({{"id", text_of(member.id)},
                     {"address", address_of(member.id)},
                     {"rack", member.profile.rack},
                     {"up", !down.contains(member.id)},
                     {"role", plan.undoes && was == nullptr ? "stays" : role_of(was, will_be)},
                     {"weight_before", (was != nullptr ? was : will_be)->profile.weight},
                     {"weight_after", (will_be != nullptr ? will_be : was)->profile.weight},
                     {"owns_before", owns_before[member.number]},
                     {"owns_after", owns_after[member.number]}});
  }

  const Moves moved = plan.undoes ? Moves() : moves_of(plan.joint, keyspace, down);
  const double copy_bytes = bytes_of_one_copy(view, keyspace);
  std::int64_t bytes = 0;
  Json moves = Json::array();
  for (const auto& [between, fraction] : moved) {
    const auto share = std::llround(fraction * copy_bytes);
    bytes += share;
    moves.push_back({{"from", address_of(plan.joint.member(between.first)->id)},
                     {"to", address_of(plan.joint.member(between.second)->id)},
                     {"fraction", fraction},
                     {"bytes", share}});
  }

  const Placement& placement = after.ring().placements[keyspace.placement];
  auto warnings = plan.warnings;
  std::ranges::move(layout_warnings(view, placement.current, after.ring().members),
                    std::back_inserter(warnings));
  const Exposed now = exposure_of(view.topology, view.course.wishes().down);
  return {
      {"change", plan.verb},
      {"id", text_of(plan.subject)},
      {"address", address_of(plan.subject)},
      {"epoch", view.topology.epoch()},
      {"replicas_wanted", replicas_wanted(placement)},
      {"replicas_before", copies_in(before.ring(), keyspace)},
      {"replicas_after", copies_in(after.ring(), keyspace)},
      {"nodes", std::move(nodes)},
      {"moves", std::move(moves)},
      {"bytes", bytes},
      {"estimated_seconds", estimate_seconds(moved, copy_bytes, view.gossiper.self().stream_limit)},
      {"under_replicated",
       {{"now", now.under_replicated}, {"after", exposure_of(after, down).under_replicated}}},
      {"without_majority", now.without_majority},
      {"without_copy", now.without_copy},
      {"warnings", warnings},
      {"refusal", plan.refusal ? Json(*plan.refusal) : Json()},
      {"forcible", plan.forcible}};
}

}  // namespace gyre
