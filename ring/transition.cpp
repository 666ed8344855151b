#include "ring/transition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "ring/planner/planner.hpp"
#include "ring/support/invariant.hpp"
#include "ring/topology.hpp"
#include "ring/walk.hpp"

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
  std::set<NodeId> removed;
  for (const Removal& removal : ring.removed) removed.insert(removal.id);
  const auto about = [](NodeId id, std::string_view problem) {
    return fmt::format("node {}: {}", to_string(id), problem);
  };

  std::vector<NodeId> named = change.remove;
  for (const Candidate& candidate : change.join) {
    if (candidate.replaces) named.push_back(candidate.replaces);
  }
  for (const Member& member : ring.members) {
    if (member.lost && std::ranges::count(named, member.id) == 0) {
      return about(member.id, "it is lost, and must be removed first");
    }
  }
  named.insert(named.end(), change.leave.begin(), change.leave.end());
  for (const Reweight& reweight : change.reweight) named.push_back(reweight.id);
  for (const NodeId id : named) {
    if (!members.contains(id)) return about(id, "it is not a member");
  }
  for (const auto& [id, weight] : change.reweight) {
    if (const auto flaw = weight_flaw(weight)) return about(id, *flaw);
  }
  for (const auto& [id, profile, replaces] : change.join) {
    if (!id) return "a joining node has no id";
    if (members.contains(id)) return about(id, "it is a member already");
    if (removed.contains(id)) return about(id, "it was removed, and cannot join again");
    if (const auto flaw = find_flaw(profile)) return about(id, *flaw);
    if (replaces && !can_replace(profile, *members[replaces])) {
      return about(id, "its datacenter, rack or weight is not that of the node that it replaces");
    }
    named.push_back(id);
  }
  std::ranges::sort(named);
  const auto twice = std::ranges::adjacent_find(named);
  return twice == named.end() ? Obstacle{} : about(*twice, "the change names it twice");
}

// The joint ring's members, without its tokens.
void change_members(Ring& ring, const Change& change) {
  const auto member = [&](NodeId id) { return std::ranges::find(ring.members, id, &Member::id); };
  const auto dismiss = [&](NodeId id, Parting parting) {
    const auto leaver = member(id);
    leaver->state = MemberState::leaving;
    leaver->parting = leaver->lost ? Parting::lost : parting;
  };
  for (const NodeId id : change.leave) dismiss(id, Parting::decommissioned);
  for (const NodeId id : change.remove) dismiss(id, Parting::removed);
  for (const auto& [id, weight] : change.reweight) member(id)->next_weight = weight;
  for (const Candidate& candidate : change.join) {
    if (candidate.replaces) dismiss(candidate.replaces, Parting::replaced);
    admit(ring, candidate, MemberState::joining);
  }
}

std::vector<Member> members_after(std::vector<Member> members) {
  std::erase_if(members, is_leaving);
  for (Member& member : members) {
    member.state = MemberState::normal;
    member.profile.weight = std::exchange(member.next_weight, {}).value_or(member.profile.weight);
  }
  return members;
}

// A layout and the members that it was planned for.
struct Footing {
  Layout layout;
  std::vector<Member> members;
};

// Gives each of the `heirs` the tokens of the member that it replaces, unless the walk would then
// change for anyone else: which happens where hosts separate the replicas, and the two share theirs
// with different nodes.
bool inherit(Footing& footing, std::span<const Candidate> heirs, const Ring& joint) {
  Footing changed = footing;
  std::map<MemberNumber, MemberNumber> successors;
  for (const Candidate& candidate : heirs) {
    const Member& heir = *find_member(joint.members, candidate.id);
    successors[find_member(joint.members, candidate.replaces)->number] = heir.number;
    changed.members.push_back(heir);
  }
  std::erase_if(changed.members,
                [&](const Member& member) { return successors.contains(member.number); });
  const auto succeed = [&](MemberNumber& member) {
    if (const auto heir = successors.find(member); heir != successors.end()) member = heir->second;
  };
  for (VirtualNode& token : changed.layout.tokens) succeed(token.owner);

  auto expected = walk(footing.layout, footing.members);
  for (ReplicaSet& replicas : expected) std::ranges::for_each(replicas, succeed);
  if (!std::ranges::equal(expected, walk(changed.layout, changed.members),
                          std::ranges::is_permutation)) {
    return false;
  }
  footing = std::move(changed);
  return true;
}

Layout next_layout(Footing footing, const Ring& joint, const Change& change) {
  std::vector<Candidate> heirs = change.join;
  std::erase_if(heirs, [](const Candidate& candidate) { return !candidate.replaces; });
  if (heirs.empty() || inherit(footing, heirs, joint)) {
    if (change == Change{.join = heirs}) return std::move(footing.layout);
  } else {
    for (const Candidate& heir : heirs) inherit(footing, {&heir, 1}, joint);
  }
  return plan_layout(footing.layout, footing.members, members_after(joint.members));
}

}  // namespace

bool can_replace(const Profile& profile, const Member& member) {
  return profile.dc == member.profile.dc && profile.rack == member.profile.rack &&
         profile.weight == member.profile.weight;
}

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
  for (const Placement& placement : ring.placements) {
    for (const Layout& layout : placement.current) {
      if (count_copies(layout, changed.members, MemberState::leaving) > 0) continue;
      return fmt::format("no node would be left to hold the data of datacenter {}", layout.dc);
    }
  }
  return {};
}

std::size_t count_copies(const Layout& layout, std::span<const Member> members,
                         MemberState ignored) {
  const auto nodes = std::ranges::count_if(members, [&](const Member& member) {
    return member.state != ignored && member.profile.dc == layout.dc;
  });
  return std::min<std::size_t>(layout.replicas, nodes);
}

Ring begin_transition(const Ring& stable, const Change& change) {
  INVARIANT(!find_obstacle(stable, change));
  Ring ring = stable;
  ring.begun_in = ++ring.epoch;
  ring.joint = true;
  change_members(ring, change);
  for (Placement& placement : ring.placements) {
    for (const Layout& layout : placement.current) {
      placement.next.push_back(next_layout({layout, stable.members}, ring, change));
    }
  }
  return ring;
}

Ring commit_transition(const Ring& joint) {
  INVARIANT(joint.joint);
  Ring ring = joint;
  ring.committed = ++ring.epoch;
  ring.begun_in = 0;
  ring.joint = false;
  for (const Member& member : ring.members) {
    if (is_leaving(member)) ring.removed.push_back({member.id, member.parting});
  }
  ring.members = members_after(std::move(ring.members));
  for (Placement& placement : ring.placements) {
    if (!placement.next.empty()) placement.current = std::exchange(placement.next, {});
  }
  return ring;
}

Ring undo_transition(const Ring& joint) {
  INVARIANT(joint.joint);
  Ring ring = joint;
  ++ring.epoch;
  ring.begun_in = 0;
  ring.joint = false;
  std::erase_if(ring.members,
                [](const Member& member) { return member.state == MemberState::joining; });
  for (Member& member : ring.members) {
    member = {
        .id = member.id, .number = member.number, .profile = member.profile, .lost = member.lost};
  }
  for (Placement& placement : ring.placements) placement.next.clear();
  return ring;
}

Ring without_transition(const Ring& ring) {
  return ring.joint ? undo_transition(ring) : ring;
}

Ring abort_changes(const Ring& ring, std::span<const Candidate> waiting) {
  Ring next = without_transition(ring);
  next.aborted = next.epoch = ring.epoch + 1;
  for (const Member& member : ring.members) {
    if (member.state == MemberState::joining) next.removed.push_back({member.id, Parting::aborted});
  }
  for (const Candidate& candidate : waiting) {
    next.removed.push_back({candidate.id, Parting::aborted});
  }
  return next;
}

Ring declare_lost(const Ring& ring, std::span<const NodeId> lost) {
  Ring next = without_transition(ring);
  next.epoch = ring.epoch + 1;
  for (Member& member : next.members) {
    member.lost = member.lost || std::ranges::count(lost, member.id) > 0;
  }
  return next;
}

}  // namespace gyre
