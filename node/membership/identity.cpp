#include "node/membership/identity.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gyre {
namespace {

const Member* find_member(const Ring& ring, NodeId id) {
  const auto found = std::find_if(ring.members.begin(), ring.members.end(),
                                  [&](const Member& member) { return member.id == id; });
  return found == ring.members.end() ? nullptr : &*found;
}

template <typename Value>
std::optional<std::string> changed(const char* what, const char* option, const Value& joined,
                                   const Value& now) {
  if (joined == now) return std::nullopt;
  return fmt::format(
      "this node joined its cluster with {0} {2}, but was started with {0} {3}. Its share of the "
      "ring depends on that. Start it with {1} {2}; to change it, run `gyre decommission` and "
      "then start a new node in an empty data directory.",
      what, option, joined, now);
}

}  // namespace

Identity next_identity(const Notes& notes, const Description& description, NodeId fresh_id) {
  Identity identity = notes.identity;
  if (!identity.id) identity.id = fresh_id;
  ++identity.boot;
  if (notes.ring.epoch == 0) {
    identity.cluster_name = "gyre";
    identity.profile = {"dc1", "rack1", description.default_host};
  }
  identity.cluster_name = description.cluster_name.value_or(identity.cluster_name);
  Profile& profile = identity.profile;
  if (const Member* member = find_member(notes.ring, identity.id)) profile = member->profile;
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
  const Member* member = find_member(ring, identity.id);
  if (member == nullptr) return std::nullopt;
  const Profile& joined = member->profile;
  const Profile& now = identity.profile;
  for (const auto& conflict : {changed("datacenter", "--dc", joined.dc, now.dc),
                               changed("rack", "--rack", joined.rack, now.rack),
                               changed("host name", "--host-name", joined.host, now.host),
                               changed("weight", "--weight", joined.weight, now.weight)}) {
    if (conflict) return conflict;
  }
  return std::nullopt;
}

}  // namespace gyre
