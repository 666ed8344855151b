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

  // Empty if it is not known yet.
  std::string address(MemberNumber member) const;
  bool is_up(NodeId node) const;
  bool is_leaving(const Member& member) const;
};

Json status_report(const ClusterView& view, const Keyspace& keyspace);
Json ring_report(const ClusterView& view, const Keyspace& keyspace);
Json endpoints_report(const ClusterView& view, const Keyspace& keyspace, std::string_view key);
Json cluster_report(const ClusterView& view, const std::string& name);
Json gossip_report(const Gossiper& gossiper);

// What the transition of the view's joint ring does to the keyspace.
Json plan_report(const ClusterView& view, const Keyspace& keyspace);

const char* state_name(const ClusterView& view, const Member& member);

}  // namespace gyre
