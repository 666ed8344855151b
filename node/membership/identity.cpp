#include "node/membership/identity.hpp"

#include <fmt/format.h>

#include "ring/transition.hpp"

namespace gyre {
namespace {

constexpr const char* kStartAnew =
    "run `gyre decommission` and then start a new node in an empty data directory";

template <typename Value>
std::optional<std::string> changed(const char* what, const char* option, const Value& joined,
                                   const Value& now, const char* remedy = kStartAnew) {
  if (joined == now) return std::nullopt;
  return fmt::format(
      "this node joined its cluster with {0} {2}, but was started with {0} {3}. Its share of the "
      "ring depends on that. Start it with {1} {2}; to change it, {4}.",
      what, option, joined, now, remedy);
}

}  // namespace

Identity next_identity(const Notes& notes, const Description& description, NodeId fresh_id) {
  Identity identity = notes.identity;
  if (!identity.id) identity.id = fresh_id;
  ++identity.boot;
  if (notes.ring.epoch == 0) {
    identity.cluster_name = kDefaultClusterName;
    identity.profile = {"dc1", "rack1", description.default_host};
  }
  identity.cluster_name = description.cluster_name.value_or(identity.cluster_name);
  Profile& profile = identity.profile;
  if (const Member* member = find_member(notes.ring.members, identity.id))
    profile = member->profile;
  profile = {description.dc.value_or(profile.dc), description.rack.value_or(profile.rack),
             description.host.value_or(profile.host), description.weight.value_or(profile.weight)};
  return identity;
}

std::optional<std::string> find_conflict(const Identity& identity, const Notes& notes) {
  if (auto flaw = find_flaw(identity.profile)) return flaw;
  if (auto flaw = name_flaw("cluster", identity.cluster_name)) return flaw;
  if (notes.ring.epoch != 0 && identity.cluster_name != notes.identity.cluster_name) {
    return fmt::format(
        "this data directory belongs to the cluster '{0}', but the node was started with the "
        "cluster name '{1}'. Start it with --cluster-name '{0}', or use an empty --data-dir.",
        notes.identity.cluster_name, identity.cluster_name);
  }

  return find_conflict(identity, notes.ring);
}

std::optional<std::string> find_conflict(const Identity& identity, const Ring& ring) {
  const Member* member = find_member(ring.members, identity.id);
  if (member == nullptr) return std::nullopt;
  const Profile& joined = member->profile;
  const Profile& now = identity.profile;
  for (const auto& conflict : {changed("datacenter", "--dc", joined.dc, now.dc),
                               changed("rack", "--rack", joined.rack, now.rack),
                               changed("host name", "--host-name", joined.host, now.host)}) {
    if (conflict) return conflict;
  }
  if (identity.reweighted) return std::nullopt;
  return changed("weight", "--weight", joined.weight, now.weight, "run `gyre reweight`");
}

Profile inherited_profile(const Description& description, const std::string& host,
                          const Member& dead) {
  return {description.dc.value_or(dead.profile.dc), description.rack.value_or(dead.profile.rack),
          host, description.weight.value_or(dead.profile.weight)};
}

std::optional<std::string> find_replacement_conflict(NodeId id, const Description& description,
                                                     const Ring& ring) {
  if (!description.replaces) return std::nullopt;
  const std::string name = to_string(description.replaces);
  const Member* dead = find_member(ring.members, description.replaces);
  if (find_member(ring.members, id) != nullptr) {
    // The option may stay once it has done its work.
    if (dead == nullptr || dead->state == MemberState::leaving) return std::nullopt;
    return fmt::format(
        "this data directory is a member's, so it cannot replace node {}. Give the replacement an "
        "empty --data-dir, or leave out --replace.",
        name);
  }
  if (dead == nullptr) {
    return fmt::format(
        "there is no node {} to replace: {}. Take the Host ID from `gyre status`, or leave out "
        "--replace to join as one more node.",
        name,
        find_parting(ring, description.replaces) ? "it is out of the cluster already"
                                                 : "the cluster has no such member");
  }
  if (can_replace(inherited_profile(description, {}, *dead), *dead)) return std::nullopt;
  return fmt::format(
      "node {} has datacenter {}, rack {} and weight {}, and its replacement must have the same. "
      "Leave out --dc, --rack and --weight; or join without --replace, and then run `gyre "
      "removenode`.",
      name, dead->profile.dc, dead->profile.rack, dead->profile.weight);
}

std::optional<Parting> find_expulsion(const Ring& next, NodeId id, const Member* self) {
  if (const auto parting = find_parting(next, id)) {
    return explain_expulsion(*parting) ? parting : std::nullopt;
  }
  if (self == nullptr || find_member(next.members, id) != nullptr) return std::nullopt;
  // A joiner may rightly be dropped, but its number is then never given out again.
  const bool unknown = self->state != MemberState::joining || self->number >= next.next_number ||
                       find_member(next.members, self->number) != nullptr;
  return unknown ? std::optional(Parting::lost) : std::nullopt;
}

std::string explain_twin(const std::string& address) {
  return fmt::format(
      "this data directory is a copy or an older state of that of the node at {:?}. Two histories "
      "under one id would lose writes. To add a node, start it in an empty data directory; if the "
      "other is dead for good, add --replace with its id.",
      address);
}

std::optional<std::string> explain_expulsion(Parting parting) {
  if (parting == Parting::decommissioned || parting == Parting::aborted) return std::nullopt;
  return fmt::format(
      "this node was removed from its cluster ({}), and is refused: its data is out of date, and "
      "could bring deleted keys back. The data is left as it is. To use this machine again, start "
      "a new node in an empty data directory.",
      parting == Parting::removed    ? "by `gyre removenode`"
      : parting == Parting::replaced ? "another node replaced it, with --replace"
                                     : "`gyre recover` declared it lost");
}

}  // namespace gyre
