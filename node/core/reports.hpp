#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "gossip/gossiper.hpp"
#include "node/membership/membership.hpp"

// The cluster as this node sees it, in the shapes that `gyre --json` prints.
namespace gyre {

using Json = nlohmann::ordered_json;

struct ClusterView {
  const Topology& topology;
  const Gossiper& gossiper;
  const Course& course;

  // Empty if it is not known yet.
  std::string address(MemberNumber member) const;
  bool is_up(NodeId node) const;
  bool is_leaving(const Member& member) const;

  // The weight that it is on its way to, if any.
  std::optional<double> next_weight(const Member& member) const;
};

Json status_report(const ClusterView& view, const Keyspace& keyspace);
Json ring_report(const ClusterView& view, const Keyspace& keyspace);
Json endpoints_report(const ClusterView& view, const Keyspace& keyspace, std::string_view key);
Json cluster_report(const ClusterView& view, const std::string& name);
Json gossip_report(const Gossiper& gossiper);

// How the change that is running or waiting gets on, and this node's part in it. Null if none.
Json change_report(const ClusterView& view);
Json handoff_report(const ClusterView& view);

// Over all datacenters. Joiners hold no copy yet.
std::size_t replicas_wanted(const Placement& placement);
std::size_t copies_in(const Ring& ring, const Keyspace& keyspace);

double mib_per_s(const StreamLimit& limit);

// Why shares cannot follow weights in these layouts, and which racks are too much to lose.
std::vector<std::string> layout_warnings(const ClusterView& view,
                                         const std::vector<Layout>& layouts,
                                         const std::vector<Member>& members);

const char* state_name(const ClusterView& view, const Member& member);

}  // namespace gyre
