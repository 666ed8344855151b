#include "node/membership/agenda.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "node/handoff/duties.hpp"

namespace gyre {
namespace {

using Kind = ChangeRequest::Kind;
using Cause = Hindrance::Cause;

// Adds wishes to a change one by one. Each node is the subject of one at most.
class Admission {
 public:
  Admission(const Ring& ring, const Wishes& wishes) : ring_(ring), wishes_(wishes) {
    for (const Member& member : ring.members) ++nodes_before_[member.profile.dc];
    nodes_after_ = nodes_before_;
    for (const Candidate& candidate : wishes.joins) admit(candidate);
    for (const Member& member : ring.members) {
      if (!member.lost || !named_.insert(member.id).second) continue;
      change().remove.push_back(member.id);
      --nodes_after_[member.profile.dc];
    }
    // The dead go first, so that no live node leaves on the strength of their copies.
    for (const Kind kind : {Kind::remove, Kind::leave, Kind::reweight}) {
      for (const bool forced : {true, false}) {
        for (const ChangeRequest& request : wishes.requests) {
          if (request.kind == kind && request.forced == forced) admit(request);
        }
      }
    }
  }

  Agenda agenda;

 private:
  Change& change() { return agenda.change; }

  void admit(const Candidate& candidate) {
    if (const NodeId id = candidate.replaces) {
      const Member* dead = find_member(ring_.members, id);
      if (dead != nullptr && !wishes_.down.contains(id)) {
        return agenda.holds.push_back({candidate.id, {Cause::is_up, id}, true});
      }
      if (dead == nullptr || !can_replace(candidate.profile, *dead) || !named_.insert(id).second) {
        return agenda.holds.push_back({candidate.id, {Cause::mismatch, id}, true});
      }
    }
    change().join.push_back(candidate);
    if (!candidate.replaces) ++nodes_after_[candidate.profile.dc];
  }

  void admit(const ChangeRequest& request) {
    const NodeId id = request.subject;
    if (!named_.insert(id).second) return;
    if (request.kind == Kind::reweight) return change().reweight.push_back({id, request.weight});

    const std::string& dc = find_member(ring_.members, id)->profile.dc;
    if (const auto cause = objection_to(request, dc)) {
      named_.erase(id);
      return agenda.holds.push_back({id, {*cause, id}});
    }
    (request.kind == Kind::remove ? change().remove : change().leave).push_back(id);
    --nodes_after_[dc];
  }

  std::optional<Cause> objection_to(const ChangeRequest& departure, const std::string& dc) {
    if (departure.kind == Kind::remove && !wishes_.down.contains(departure.subject)) {
      return Cause::is_up;
    }
    const std::size_t left = nodes_after_[dc] - 1;
    for (const Placement& placement : ring_.placements) {
      for (const Layout& layout : placement.current) {
        if (layout.dc != dc) continue;
        if (left == 0) return Cause::last_node;
        if (!departure.forced && left < std::min<std::size_t>(layout.replicas, nodes_before_[dc])) {
          return Cause::fewer_copies;
        }
      }
    }
    return std::nullopt;
  }

  const Ring& ring_;
  const Wishes& wishes_;
  std::set<NodeId> named_;
  std::map<std::string, std::size_t> nodes_before_;  // By datacenter.
  std::map<std::string, std::size_t> nodes_after_;
};

}  // namespace

std::string explain(const Hindrance& hindrance, const Gossiper& gossiper) {
  const std::string name = name_of(hindrance.node, gossiper);
  switch (hindrance.cause) {
    case Cause::is_up:
      return fmt::format(
          "node {} is up, and only a dead node can be removed or replaced. Run `gyre decommission` "
          "on it instead, or stop it first.",
          name);
    case Cause::mismatch:
      return fmt::format("a node waits to replace node {}, but cannot yet. See its log.", name);
    case Cause::last_node:
      return "no node would be left to hold the data. Add a node first, or just stop this one.";
    case Cause::fewer_copies:
      return fmt::format(
          "without node {} each key would have fewer copies than now. Add a node first, or pass "
          "--force.",
          name);
    case Cause::gainer_down:
      return fmt::format(
          "node {} must take over data, but is down. Start it or, if it is dead for good, run "
          "`gyre removenode {}`.",
          name, to_string(hindrance.node));
    case Cause::no_majority:
      break;
  }
  return fmt::format(
      "some keys that must move have no majority of their replicas up. Start node {} and others "
      "that are down or, if they are dead for good, run `gyre recover`.",
      name);
}

std::size_t count_up(const Topology& topology, const ReplicaSet& replicas,
                     const std::set<NodeId>& down) {
  return std::ranges::count_if(
      replicas, [&](MemberNumber member) { return !down.contains(topology.member(member)->id); });
}

bool has_majority(const Topology& topology, const ReplicaSet& replicas,
                  const std::set<NodeId>& down) {
  return count_up(topology, replicas, down) >= majority_of(replicas.size());
}

std::optional<Hindrance> find_hindrance(const Topology& joint, const std::set<NodeId>& down) {
  if (down.empty()) return std::nullopt;
  const auto id_of = [&](MemberNumber member) { return joint.member(member)->id; };
  const auto is_down = [&](MemberNumber member) { return down.contains(id_of(member)); };
  std::optional<Hindrance> found;
  for (const auto routes : joint.routes_by_placement()) {
    for (const Route& route : routes) {
      if (route.moving() && !has_majority(joint, route.current, down)) {
        return {{Cause::no_majority, id_of(*std::ranges::find_if(route.current, is_down))}};
      }
      for (const MemberNumber member : route.next) {
        if (must_sync(route, member) && is_down(member))
          found = {Cause::gainer_down, id_of(member)};
      }
    }
  }
  return found;
}

Agenda admit_wishes(const Ring& stable, const Wishes& wishes) {
  Agenda agenda = Admission(stable, wishes).agenda;
  if (!agenda.change.empty() && find_obstacle(stable, agenda.change)) agenda.change = {};
  return agenda;
}

Agenda draw_up_agenda(const Ring& stable, const Wishes& wishes) {
  Agenda agenda = admit_wishes(stable, wishes);
  Change& change = agenda.change;
  const auto hinder = [&] {
    return change.empty() || wishes.down.empty()
               ? std::nullopt
               : find_hindrance(Topology(begin_transition(stable, change)), wishes.down);
  };
  auto hindrance = hinder();
  if (hindrance && (!change.leave.empty() || !change.reweight.empty())) {
    for (const ChangeRequest& request : wishes.requests) {
      if (request.kind != Kind::leave && request.kind != Kind::reweight) continue;
      agenda.holds.push_back({request.subject, *hindrance, request.forced});
    }
    change.leave.clear();
    change.reweight.clear();
    hindrance = hinder();
  }
  // A removal always waits: the node in its way may be the next to be removed.
  if (hindrance && !change.remove.empty()) {
    for (const NodeId id : change.remove) agenda.holds.push_back({id, *hindrance, true});
    change.remove.clear();
    if (!find_obstacle(stable, change)) hindrance = hinder();
  }
  if (hindrance) {
    for (const Candidate& joiner : change.join)
      agenda.holds.push_back({joiner.id, *hindrance, true});
    change = {};
  }
  return agenda;
}

}  // namespace gyre
