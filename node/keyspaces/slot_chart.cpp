#include "node/keyspaces/slot_chart.hpp"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <utility>

#include "node/runtime/cluster_port.hpp"

namespace gyre {
namespace {

constexpr Duration kLookAtGossip = 100ms;

// Far longer than a ring takes to reach the nodes that are up.
constexpr Duration kTimeToSpread = 1s;

SlotMap::Server server_for(const Member& member, const NodeState* state) {
  SlotMap::Server server{member.id};
  const auto colon = state != nullptr ? state->address.rfind(':') : std::string::npos;
  unsigned port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(state->address.substr(colon + 1), &port)) {
    return server;
  }
  server.host = state->address.substr(0, colon);
  std::erase_if(server.host, [](char c) { return c == '[' || c == ']' || c <= ' '; });
  server.port = static_cast<std::uint16_t>(port + kClusterPortOffset);
  server.up = !state->down && !member.lost;
  return server;
}

}  // namespace

std::shared_ptr<const SlotMap> SlotChart::map() {
  const auto& topology = context_.standing.topology;
  const Instant now = context_.runtime.lately();
  if (!topology || (topology == topology_ && now < next_look_)) return map_;
  next_look_ = now + kLookAtGossip;
  const Ring& ring = topology->ring();
  if (!topology_ || topology_->ring().placements != ring.placements ||
      topology_->ring().members != ring.members) {
    if (topology_) redirects_from_ = now + kTimeToSpread;
    plan_ = plan_slots(*topology);
  }
  std::vector<SlotMap::Server> servers;
  servers.reserve(ring.members.size());
  for (const Member& member : ring.members) {
    servers.push_back(server_for(member, membership_.gossiper()->find(member.id)));
  }
  if (std::exchange(topology_, topology) != topology || servers != map_->servers) {
    draw(std::move(servers));
  }
  return map_;
}

void SlotChart::draw(std::vector<SlotMap::Server> servers) {
  SlotMap map{.epoch = topology_->epoch(),
              .self = context_.standing.id,
              .servers = std::move(servers),
              .least_copies = kMostReplicas,
              .redirects_from = redirects_from_};
  const auto index_of = [&](MemberNumber member) {
    return static_cast<std::size_t>(topology_->member(member) - topology_->ring().members.data());
  };
  for (const auto& [first, last, replicas] : plan_) {
    const auto live = std::ranges::find_if(
        replicas, [&](MemberNumber member) { return map.servers[index_of(member)].up; });
    const std::size_t server = index_of(live != replicas.end() ? *live : replicas.front());
    if (map.ranges.empty() || map.ranges.back().server != server) {
      map.ranges.push_back({first, last, server});
    }
    map.ranges.back().last = last;
    map.least_copies = std::min(map.least_copies, majority_of(replicas.size()));
  }
  map_ = std::make_shared<const SlotMap>(std::move(map));
}

}  // namespace gyre
