#include "ring/transition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "ring/planner/planner.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

using Obstacle = std::optional<std::string>;

void admit(Ring& ring, const Candidate& candidate, MemberState state) {
  ring.members.push_back({candidate.id, ring.next_number, candidate.profile, state});
  ring.next_number = MemberNumber{static_cast<std::uint32_t>(ring.next_number) + 1};
}

bool is_leaving(const Member& member) {
  return member.state == MemberState::leaving;
}

Obstacle naming_obstacle(const Ring& ring, const Change& change) {
  std::map<NodeId, const Member*> members;
  for (const Member& member : ring.members) members[member.id] = &member;
  const std::set<NodeId> removed(ring.removed.begin(), ring.removed.end());
  const auto about = [](NodeId id, std::string_view problem) {
    return fmt::format("node {}: {}", to_string(id), problem);
  };

  std::vector<NodeId> named = change.leave;
  for (const Reweight& reweight : change.reweight) named.push_back(reweight.id);
  for (const NodeId id : named) {
    if (!members.contains(id)) return about(id, "it is not a member");
  }
  for (const auto& [id, weight] : change.reweight) {
    Profile profile = members[id]->profile;
    profile.weight = weight;
    if (const auto flaw = find_flaw(profile)) return about(id, *flaw);
  }
  for (const auto& [id, profile] : change.join) {
    if (!id) return "a joining node has no id";
    if (members.contains(id)) return about(id, "it is a member already");
    if (removed.contains(id)) return about(id, "it was removed, and cannot join again");
    if (const auto flaw = find_flaw(profile)) return about(id, *flaw);
    named.push_back(id);
  }
  std::ranges::sort(named);
  const auto twice = std::ranges::adjacent_find(named);
  return twice == named.end() ? Obstacle{} : about(*twice, "the change names it twice");
}

// The joint ring's members, without its tokens.
void change_members(Ring& ring, const Change& change) {
  const auto member = [&](NodeId id) { return std::ranges::find(ring.members, id, &Member::id); };
  for (const NodeId id : change.leave) member(id)->state = MemberState::leaving;
  for (const auto& [id, weight] : change.reweight) member(id)->profile.weight = weight;
  for (const Candidate& candidate : change.join) admit(ring, candidate, MemberState::joining);
}

}  // namespace

Ring found_ring(ClusterId cluster, const std::vector<Candidate>& founders) {
  INVARIANT(!founders.empty());
  Ring ring{.cluster = cluster, .epoch = 1};
  for (const Candidate& founder : founders) admit(ring, founder, MemberState::normal);

  const Layout empty{founders.front().profile.dc, kDefaultReplicas, {}};
  ring.placements.push_back({{plan_layout(empty, {}, ring.members)}, {}});
  for (std::uint32_t db = 0; db < kDefaultKeyspaces; ++db) {
    ring.keyspaces.push_back(
        {db == 0 ? "default" : fmt::format("db{}", db), db, Generation{db + 1}});
  }
  return ring;
}

std::optional<std::string> find_obstacle(const Ring& ring, const Change& change) {
  if (ring.joint) return "another change is under way";
  if (ring.epoch > std::numeric_limits<Epoch>::max() - 2) return "the ring has run out of epochs";
  if (change.join.size() >
      std::numeric_limits<std::uint32_t>::max() - static_cast<std::uint32_t>(ring.next_number)) {
    return "the ring has run out of member numbers";
  }
  if (Obstacle obstacle = naming_obstacle(ring, change)) return obstacle;

  Ring changed{.members = ring.members, .next_number = ring.next_number};
  change_members(changed, change);
  std::set<std::string_view> inhabited;
  for (const Member& member : changed.members) {
    if (!is_leaving(member)) inhabited.insert(member.profile.dc);
  }
  for (const Placement& placement : ring.placements) {
    for (const Layout& layout : placement.current) {
      if (inhabited.contains(layout.dc)) continue;
      return fmt::format("no node would be left to hold the data of datacenter {}", layout.dc);
    }
  }
  return {};
}

Ring begin_transition(const Ring& stable, const Change& change) {
  INVARIANT(!find_obstacle(stable, change));
  Ring ring = stable;
  ++ring.epoch;
  ring.joint = true;
  change_members(ring, change);

  std::vector<Member> staying = ring.members;
  std::erase_if(staying, is_leaving);
  for (Placement& placement : ring.placements) {
    for (const Layout& layout : placement.current) {
      placement.next.push_back(plan_layout(layout, stable.members, staying));
    }
  }
  return ring;
}

Ring commit_transition(const Ring& joint) {
  INVARIANT(joint.joint);
  Ring ring = joint;
  ++ring.epoch;
  ring.joint = false;
  for (const Member& member : ring.members) {
    if (is_leaving(member)) ring.removed.push_back(member.id);
  }
  std::erase_if(ring.members, is_leaving);
  for (Member& member : ring.members) member.state = MemberState::normal;
  for (Placement& placement : ring.placements) {
    if (!placement.next.empty()) placement.current = std::exchange(placement.next, {});
  }
  return ring;
}

}  // namespace gyre
