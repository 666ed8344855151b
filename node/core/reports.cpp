#include "node/core/reports.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ring/advice.hpp"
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

double sync_progress(const Topology& topology, const NodeState& state) {
  if (topology.member(state.id) == nullptr) return 0;
  if (!topology.ring().joint || state.synced_epoch == topology.ring().stage()) return 1;
  return state.transfer.epoch == topology.ring().stage() ? state.transfer.permille / 1000.0 : 0;
}

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

// Sums up transfers. They run side by side, so the slowest tells the time left.
struct Pace {
  std::uint64_t received_bytes = 0;
  std::uint64_t bytes_per_second = 0;
  std::optional<double> seconds_left = 0;
  bool backing_off = false;

  void add(const NodeState* state, Epoch epoch) {
    const bool heard = state != nullptr && state->transfer.epoch == epoch;
    const Transfer transfer = heard ? state->transfer : Transfer{};
    received_bytes += transfer.received_bytes;
    if (state != nullptr && state->synced_epoch == epoch) return;
    if (!heard || state->down || transfer.permille == 0 || transfer.bytes_per_second == 0) {
      seconds_left.reset();
      if (!heard || state->down) return;
    }
    bytes_per_second += transfer.bytes_per_second;
    backing_off = backing_off || transfer.backing_off;
    if (!seconds_left) return;
    const double bytes_left = static_cast<double>(transfer.received_bytes) *
                              (1000 - transfer.permille) / transfer.permille;
    seconds_left =
        std::max(*seconds_left, bytes_left / static_cast<double>(transfer.bytes_per_second));
  }

  Json report(double progress, const std::string& stall) const {
    return {{"progress", progress},
            {"received_bytes", received_bytes},
            {"bytes_per_second", bytes_per_second},
            {"seconds_left", or_null(stall.empty() ? seconds_left : std::nullopt)},
            {"backing_off", backing_off},
            {"stall", stall}};
  }
};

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
  const Wishes& wishes = course.wishes();
  return member.state == MemberState::leaving || member.lost ||
         std::ranges::any_of(wishes.requests, [&](const ChangeRequest& request) {
           return request.subject == member.id && request.kind != ChangeRequest::Kind::reweight;
         });
}

std::optional<double> ClusterView::next_weight(const Member& member) const {
  for (const auto& [id, weight] : course.agenda().change.reweight) {
    if (id == member.id) return weight;
  }
  for (const ChangeRequest& request : course.wishes().requests) {
    if (request.subject == member.id && request.kind == ChangeRequest::Kind::reweight) {
      return request.weight;
    }
  }
  return member.next_weight;
}

const char* state_name(const ClusterView& view, const Member& member) {
  if (member.state == MemberState::joining) return "joining";
  if (view.is_leaving(member)) return "leaving";
  return view.next_weight(member) ? "moving" : "normal";
}

std::size_t replicas_wanted(const Placement& placement) {
  std::size_t wanted = 0;
  for (const Layout& layout : placement.current) wanted += layout.replicas;
  return wanted;
}

std::size_t copies_in(const Ring& ring, const Keyspace& keyspace) {
  std::size_t copies = 0;
  for (const Layout& layout : ring.placements[keyspace.placement].current) {
    copies += count_copies(layout, ring.members, MemberState::joining);
  }
  return copies;
}

double mib_per_s(const StreamLimit& limit) {
  return static_cast<double>(limit.bytes_per_second) / (1U << 20U);
}

std::vector<std::string> layout_warnings(const ClusterView& view,
                                         const std::vector<Layout>& layouts,
                                         const std::vector<Member>& members) {
  const NodeNamer name = [&](const Member& member) {
    return view.gossiper.find(member.id) != nullptr || view.topology.member(member.id) != nullptr
               ? name_of(member.id, view.gossiper)
               : "the new node";
  };
  std::vector<std::string> warnings;
  for (const Layout& layout : layouts) {
    std::ranges::move(explain_imbalance(layout, members, name), std::back_inserter(warnings));
  }
  return warnings;
}

Json change_report(const ClusterView& view) {
  const Course& course = view.course;
  if (course.is_settled()) return {};
  Pace pace;
  for (const auto& [id, share] : course.fetchers())
    pace.add(view.gossiper.find(id), view.topology.ring().stage());
  if (!view.topology.ring().joint) pace.seconds_left.reset();
  Json report{{"running", view.topology.ring().joint || course.is_aborting()}};
  report.update(pace.report(course.progress(), course.explain_stall()));
  return report;
}

Json handoff_report(const ClusterView& view) {
  const NodeState& self = view.gossiper.self();
  if (!view.course.fetchers().contains(self.id)) return {};
  Pace pace;
  pace.add(&self, view.topology.ring().stage());
  return pace.report(sync_progress(view.topology, self),
                     explain_transfer_stall(self, view.gossiper));
}

Json status_report(const ClusterView& view, const Keyspace& keyspace) {
  const Topology& topology = view.topology;
  const Gossiper& gossiper = view.gossiper;
  auto owns = topology.ownership(keyspace);
  std::map<MemberNumber, std::size_t> tokens;
  std::vector<Member> placed = topology.ring().members;
  std::erase_if(placed, [](const Member& member) { return member.state == MemberState::joining; });
  for (const auto& layout : layouts(topology, keyspace)) {
    for (const auto& token : layout.tokens) ++tokens[token.owner];
  }

  Json nodes = Json::array();
  const auto add = [&](const Member& member) {
    const NodeState* known = gossiper.find(member.id);
    const NodeState state = known != nullptr ? *known : NodeState{};
    Json node = describe_node(member.id, state.address, member.profile, view.is_up(member.id));
    node.update({{"state", state_name(view, member)},
                 {"next_weight", or_null(view.next_weight(member))},
                 {"lost", member.lost},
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
  for (const Candidate& joiner : view.course.wishes().joins) {
    add({joiner.id, {}, joiner.profile, MemberState::joining});
  }
  return {{"epoch", topology.epoch()},
          {"settled", view.course.is_settled()},
          {"self", to_string(gossiper.self().id)},
          {"replicas",
           {{"wanted", replicas_wanted(topology.ring().placements[keyspace.placement])},
            {"actual", copies_in(topology.ring(), keyspace)}}},
          {"change", change_report(view)},
          {"aborted_epoch", topology.ring().aborted},
          {"stream_limit_mib_per_s", mib_per_s(gossiper.self().stream_limit)},
          {"warnings", layout_warnings(view, layouts(topology, keyspace), placed)},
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
                                    {"id", to_string(owner.id)},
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
  std::size_t joining = view.course.wishes().joins.size();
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
          {"settled", view.course.is_settled()},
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
                 {"leaving", std::ranges::count(state.requests, ChangeRequest::Kind::leave,
                                                &ChangeRequest::kind) > 0},
                 {"synced_epoch", state.synced_epoch},
                 {"load_bytes", state.load_bytes}});
    nodes.push_back(std::move(node));
  }
  return {{"nodes", std::move(nodes)}};
}

}  // namespace gyre
