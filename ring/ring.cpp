#include "ring/ring.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <string_view>

namespace gyre {
namespace {

using Flaw = std::optional<std::string>;

Flaw member_flaw(const Member& member, const Ring& ring) {
  if (member.number >= ring.next_number) return "its number has not been given out yet";
  if (member.state > MemberState::leaving) return "its state is unknown";
  if (member.parting > Parting::lost) return "its reason for leaving is unknown";
  if ((member.state != MemberState::normal || member.next_weight) && !ring.joint) {
    return "it is joining, leaving or changing its weight outside a transition";
  }
  if (member.lost && ring.joint && member.state != MemberState::leaving) {
    return "it is lost, but stays";
  }
  if (Flaw flaw = weight_flaw(member.next_weight.value_or(1))) return flaw;
  return find_flaw(member.profile);
}

Flaw membership_flaw(const Ring& ring) {
  std::set<NodeId> ids;
  MemberNumber previous{0};
  for (const Member& member : ring.members) {
    if (!member.id) return "a member has no id";
    if (!ids.insert(member.id).second) {
      return fmt::format("member {} is listed twice", to_string(member.id));
    }
    if (member.number <= previous) return "member numbers do not ascend from 1";
    previous = member.number;
    if (const Flaw flaw = member_flaw(member, ring)) {
      return fmt::format("member {}: {}", to_string(member.id), *flaw);
    }
  }
  for (const auto& [id, parting] : ring.removed) {
    if (parting > Parting::lost) return "the reason for a removal is unknown";
    if (!ids.insert(id).second) {
      return fmt::format("removed node {} is a member, or is listed twice", to_string(id));
    }
  }
  return {};
}

// Members in the `barred` state may own no token.
Flaw layout_flaw(const Layout& layout, const Ring& ring, MemberState barred) {
  if (layout.replicas < 1 || layout.replicas > kMostReplicas) {
    return fmt::format("{} replicas are not between 1 and {}", layout.replicas, kMostReplicas);
  }
  if (layout.tokens.empty()) return "there are no tokens";
  if (std::ranges::adjacent_find(layout.tokens, std::greater_equal{}, &VirtualNode::token) !=
      layout.tokens.end()) {
    return "the tokens do not ascend";
  }
  bool survives = false;
  for (const auto& [token, number] : layout.tokens) {
    const Member* owner = find_member(ring.members, number);
    if (owner == nullptr) return fmt::format("token {} belongs to no member", token.value);
    if (owner->profile.dc != layout.dc) {
      return fmt::format("token {} belongs to a member of another datacenter", token.value);
    }
    if (owner->state == barred) {
      return fmt::format("token {} belongs to a member that {}", token.value,
                         barred == MemberState::joining ? "has not joined yet" : "is leaving");
    }
    survives = survives || !owner->lost;
  }
  return survives ? Flaw{} : "all its members are lost";
}

Flaw layouts_flaw(const std::vector<Layout>& layouts, const Ring& ring, MemberState barred) {
  if (layouts.empty() || layouts.size() > kMostDatacenters) {
    return fmt::format("a placement has {} datacenters, not between 1 and {}", layouts.size(),
                       kMostDatacenters);
  }
  std::set<std::string_view> datacenters;
  for (const Layout& layout : layouts) {
    if (Flaw flaw = name_flaw("datacenter", layout.dc)) return flaw;
    if (!datacenters.insert(layout.dc).second) {
      return fmt::format("a placement lists datacenter {} twice", layout.dc);
    }
    if (const Flaw flaw = layout_flaw(layout, ring, barred)) {
      return fmt::format("datacenter {}: {}", layout.dc, *flaw);
    }
  }
  return {};
}

Flaw placement_flaw(const Placement& placement, const Ring& ring) {
  if (Flaw flaw = layouts_flaw(placement.current, ring, MemberState::joining)) return flaw;
  if (!ring.joint) {
    return placement.next.empty() ? Flaw{} : "a placement is moving outside a transition";
  }
  const auto& after_commit = placement.next.empty() ? placement.current : placement.next;
  return layouts_flaw(after_commit, ring, MemberState::leaving);
}

Flaw keyspaces_flaw(const Ring& ring) {
  std::set<std::string_view> names;
  std::set<std::uint32_t> numbers;
  std::set<Generation> generations;
  for (const auto& [name, db, generation, placement] : ring.keyspaces) {
    if (Flaw flaw = name_flaw("keyspace", name)) return flaw;
    if (!names.insert(name).second || !numbers.insert(db).second ||
        !generations.insert(generation).second) {
      return fmt::format("keyspace {} shares its name, number or generation with another", name);
    }
    if (generation == Generation{}) return fmt::format("keyspace {} has no generation", name);
    if (placement >= ring.placements.size()) {
      return fmt::format("keyspace {} has no placement", name);
    }
  }
  return numbers.contains(0) ? Flaw{} : "there is no keyspace 0";
}

}  // namespace

const Member* find_member(std::span<const Member> members, MemberNumber number) {
  const auto found = std::ranges::lower_bound(members, number, {}, &Member::number);
  return found != members.end() && found->number == number ? &*found : nullptr;
}

const Member* find_member(std::span<const Member> members, NodeId id) {
  const auto found = std::ranges::find(members, id, &Member::id);
  return found != members.end() ? &*found : nullptr;
}

std::optional<Parting> find_parting(const Ring& ring, NodeId id) {
  const auto removal = std::ranges::find(ring.removed, id, &Removal::id);
  if (removal != ring.removed.end()) return removal->parting;
  const Member* member = find_member(ring.members, id);
  return member != nullptr && member->lost ? std::optional(Parting::lost) : std::nullopt;
}

std::optional<std::string> name_flaw(std::string_view what, std::string_view name) {
  if (name.empty()) return fmt::format("the {} name is empty", what);
  if (name.size() > kLongestName) {
    return fmt::format("the {} name has {} bytes; the limit is {}", what, name.size(),
                       kLongestName);
  }
  unsigned char previous = 0;
  for (const unsigned char byte : name) {
    // Terminals also obey U+0080 to U+009F, which UTF-8 writes as C2 80 to C2 9F.
    const bool high_control = previous == 0xC2 && byte >= 0x80 && byte <= 0x9F;
    if (byte < 0x20 || byte == 0x7F || high_control) {
      return fmt::format("the {} name contains the control character 0x{:02x}", what, byte);
    }
    previous = byte;
  }
  return {};
}

std::optional<std::string> weight_flaw(double weight) {
  if (weight >= kLeastWeight && weight <= kMostWeight) return {};
  return fmt::format("the weight {} is not between {} and {}", weight, kLeastWeight, kMostWeight);
}

std::optional<std::string> find_flaw(const Profile& profile) {
  if (Flaw flaw = name_flaw("datacenter", profile.dc)) return flaw;
  if (Flaw flaw = name_flaw("rack", profile.rack)) return flaw;
  if (Flaw flaw = name_flaw("host", profile.host)) return flaw;
  return weight_flaw(profile.weight);
}

std::optional<std::string> find_flaw(const Ring& ring) {
  if (!ring.cluster) return "the ring has no cluster id";
  if (ring.epoch == 0) return "the ring has no epoch";
  if (ring.joint && ring.epoch == std::numeric_limits<Epoch>::max()) {
    return "no epoch is left to end the transition";
  }
  if (std::max(ring.committed, ring.aborted) > ring.epoch) return "the ring recalls a later epoch";
  if (ring.members.empty()) return "the ring has no members";
  if (Flaw flaw = membership_flaw(ring)) return flaw;
  for (const Placement& placement : ring.placements) {
    if (Flaw flaw = placement_flaw(placement, ring)) return flaw;
  }
  return keyspaces_flaw(ring);
}

}  // namespace gyre
