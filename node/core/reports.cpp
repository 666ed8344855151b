#include "node/core/reports.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ring/walk.hpp"

namespace gyre {
namespace {

Json addresses(const ClusterView& view, const ReplicaSet& replicas) {
  Json list = Json::array();
  for (const auto member : replicas) list.push_back(view.address(member));
  return list;
}

Json describe_node(NodeId id, const std::string& address, const Profile& profile, bool up) {
  return {{"id", to_string(id)},
          {"address", address},
          {"dc", profile.dc},
          {"rack", profile.rack},
          {"host", profile.host},
          {"weight", profile.weight},
          {"up", up}};
}

const std::vector<Layout>& layouts(const Topology& topology, const Keyspace& keyspace) {
  return topology.ring().placements[keyspace.placement].current;
}

std::size_t copies(const Topology& topology, const Keyspace& keyspace) {
  return topology.routes(keyspace).front().current.size();
}

double sync_progress(const Topology& topology, const NodeState& state) {
  if (topology.member(state.id) == nullptr) return 0;
  if (!topology.ring().joint || state.synced_epoch == topology.epoch()) return 1;
  // A full figure is left over from an earlier epoch.
  return state.sync_permille < 1000 ? state.sync_permille / 1000.0 : 0;
}

bool is_settled(const ClusterView& view) {
  return !view.topology.ring().joint && wanted_change(view.topology, view.gossiper).empty();
}

}  // namespace

std::string ClusterView::address(MemberNumber member) const {
  const Member* found = topology.member(member);
  const NodeState* state = found != nullptr ? gossiper.find(found->id) : nullptr;
  return state != nullptr ? state->address : "";
}

bool ClusterView::is_up(NodeId node) const {
  const NodeState* state = gossiper.find(node);
  return state != nullptr && !state->down;
}

bool ClusterView::is_leaving(const Member& member) const {
  const NodeState* state = gossiper.find(member.id);
  return member.state == MemberState::leaving || (state != nullptr && state->leaving);
}

const char* state_name(const ClusterView& view, const Member& member) {
  if (member.state == MemberState::joining) return "joining";
  return view.is_leaving(member) ? "leaving" : "normal";
}

Json status_report(const ClusterView& view, const Keyspace& keyspace) {
  const Topology& topology = view.topology;
  const Gossiper& gossiper = view.gossiper;
  auto owns = topology.ownership(keyspace);
  std::map<MemberNumber, std::size_t> tokens;
  std::size_t wanted = 0;
  for (const auto& layout : layouts(topology, keyspace)) {
    wanted += layout.replicas;
    for (const auto& token : layout.tokens) ++tokens[token.owner];
  }

  Json nodes = Json::array();
  const auto add = [&](const Member& member) {
    const NodeState* known = gossiper.find(member.id);
    const NodeState state = known != nullptr ? *known : NodeState{};
    Json node = describe_node(member.id, state.address, member.profile, view.is_up(member.id));
    node.update({{"state", state_name(view, member)},
                 {"owns", owns[member.number]},
                 {"load_bytes", state.load_bytes},
                 {"mending", state.mending},
                 {"unmendable", state.unmendable},
                 {"disk_full", state.disk_full},
                 {"tokens", tokens[member.number]},
                 {"progress", sync_progress(topology, state)}});
    nodes.push_back(std::move(node));
  };
  for (const auto& member : topology.ring().members) add(member);
  for (const auto& [id, profile] : wanted_change(topology, gossiper).join) {
    add({id, {}, profile, MemberState::joining});
  }
  return {{"epoch", topology.epoch()},
          {"settled", is_settled(view)},
          {"self", to_string(gossiper.self().id)},
          {"replicas", {{"wanted", wanted}, {"actual", copies(topology, keyspace)}}},
          {"nodes", std::move(nodes)}};
}

Json ring_report(const ClusterView& view, const Keyspace& keyspace) {
  std::multimap<Token, Json> ascending;
  for (const auto& layout : layouts(view.topology, keyspace)) {
    const auto replicas = walk(layout, view.topology.ring().members);
    for (std::size_t i = 0; i < layout.tokens.size(); ++i) {
      const auto& [token, number] = layout.tokens[i];
      const Member& owner = *view.topology.member(number);
      ascending.emplace(token, Json{{"token", std::to_string(token.value)},
                                    {"address", view.address(number)},
                                    {"dc", owner.profile.dc},
                                    {"rack", owner.profile.rack},
                                    {"up", view.is_up(owner.id)},
                                    {"state", state_name(view, owner)},
                                    {"replicas", addresses(view, replicas[i])}});
    }
  }
  Json tokens = Json::array();
  for (auto& [token, entry] : ascending) tokens.push_back(std::move(entry));
  return {{"epoch", view.topology.epoch()}, {"tokens", std::move(tokens)}};
}

Json endpoints_report(const ClusterView& view, const Keyspace& keyspace, std::string_view key) {
  const Token token = token_of(partition_of(key));
  const Route& route = view.topology.route(keyspace, token);
  ReplicaSet pending;
  std::copy_if(route.next.begin(), route.next.end(), std::back_inserter(pending),
               [&](MemberNumber member) { return route.gained_by(member); });
  return {{"token", std::to_string(token.value)},
          {"replicas", addresses(view, route.current)},
          {"pending", addresses(view, pending)}};
}

Json cluster_report(const ClusterView& view, const std::string& name) {
  const Ring& ring = view.topology.ring();
  std::size_t up = 0;
  std::size_t joining = wanted_change(view.topology, view.gossiper).join.size();
  std::size_t leaving = 0;
  std::map<std::string, std::multiset<std::string>> racks;
  for (const auto& member : ring.members) {
    up += view.is_up(member.id) ? 1 : 0;
    joining += member.state == MemberState::joining ? 1 : 0;
    leaving += view.is_leaving(member) ? 1 : 0;
    racks[member.profile.dc].insert(member.profile.rack);
  }
  Json datacenters = Json::array();
  for (const auto& [dc, of_nodes] : racks) {
    const std::set<std::string> distinct(of_nodes.begin(), of_nodes.end());
    datacenters.push_back({{"name", dc}, {"nodes", of_nodes.size()}, {"racks", distinct.size()}});
  }
  Json keyspaces = Json::array();
  for (const auto& keyspace : ring.keyspaces) {
    Json replicas = Json::object();
    for (const auto& layout : layouts(view.topology, keyspace))
      replicas[layout.dc] = layout.replicas;
    keyspaces.push_back(
        {{"name", keyspace.name}, {"db", keyspace.db}, {"mode", "strict"}, {"replicas", replicas}});
  }
  return {{"name", name},
          {"id", to_string(ring.cluster)},
          {"epoch", ring.epoch},
          {"settled", is_settled(view)},
          {"partitioner", "Redis slot, then XXH3"},
          {"nodes",
           {{"up", up},
            {"down", ring.members.size() - up},
            {"joining", joining},
            {"leaving", leaving}}},
          {"datacenters", std::move(datacenters)},
          {"keyspaces", std::move(keyspaces)}};
}

Json gossip_report(const Gossiper& gossiper) {
  Json nodes = Json::array();
  for (const auto& [id, state] : gossiper.nodes()) {
    Json node = describe_node(id, state.address, state.profile, !state.down);
    node.update({{"boot", state.boot},
                 {"revision", state.revision},
                 {"leaving", state.leaving},
                 {"synced_epoch", state.synced_epoch},
                 {"load_bytes", state.load_bytes}});
    nodes.push_back(std::move(node));
  }
  return {{"nodes", std::move(nodes)}};
}

Json plan_report(const ClusterView& view, const Keyspace& keyspace) {
  const Topology& joint = view.topology;
  const Topology after(commit_transition(joint.ring()));
  auto owns_before = joint.ownership(keyspace);
  auto owns_after = after.ownership(keyspace);
  Json nodes = Json::array();
  for (const auto& member : joint.ring().members) {
    nodes.push_back({{"id", to_string(member.id)},
                     {"address", view.address(member.number)},
                     {"owns_before", owns_before[member.number]},
                     {"owns_after", owns_after[member.number]}});
  }

  std::map<std::pair<MemberNumber, MemberNumber>, double> moved;
  for (const auto& route : joint.routes(keyspace)) {
    auto loser = route.current.begin();
    for (const auto gainer : route.next) {
      if (!route.gained_by(gainer)) continue;
      loser = std::find_if(loser, route.current.end(),
                           [&](MemberNumber member) { return !contains(route.next, member); });
      const auto from = loser != route.current.end() ? *loser++ : route.current.front();
      moved[{from, gainer}] += route.range.fraction();
    }
  }
  Json moves = Json::array();
  for (const auto& [between, fraction] : moved) {
    moves.push_back({{"from", view.address(between.first)},
                     {"to", view.address(between.second)},
                     {"fraction", fraction}});
  }
  return {{"id", to_string(view.gossiper.self().id)},
          {"address", view.gossiper.self().address},
          {"replicas_before", copies(joint, keyspace)},
          {"replicas_after", copies(after, keyspace)},
          {"nodes", std::move(nodes)},
          {"moves", std::move(moves)}};
}

}  // namespace gyre
