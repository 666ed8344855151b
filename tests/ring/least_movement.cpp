#include "tests/ring/least_movement.hpp"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <set>
#include <vector>

#include "ring/planner/shares.hpp"
#include "ring/walk.hpp"

namespace gyre {
namespace {

// Minimum-cost maximum flow by successive shortest paths.
class Network {
 public:
  static constexpr std::size_t kSource = 0;
  static constexpr std::size_t kSink = 1;

  std::size_t add_vertex() {
    leaving_.emplace_back();
    return leaving_.size() - 1;
  }

  // A reward that outweighs all movement makes the flow carry `least` wherever it can.
  void connect(std::size_t from, std::size_t to, double least, double most, int moves = 0) {
    constexpr int kReward = -1000;
    if (least > 0) add_edge(from, to, least, kReward);
    if (most > least) add_edge(from, to, most - least, moves);
  }

  double movement() {
    while (augment()) {
    }
    double moved = 0;
    for (std::size_t edge = 0; edge < edges_.size(); edge += 2) {
      if (edges_[edge].cost > 0) moved += edges_[edge + 1].room;
    }
    return moved;
  }

 private:
  struct Edge {
    std::size_t to;
    double room;
    int cost;
  };

  void add_edge(std::size_t from, std::size_t to, double room, int cost) {
    leaving_[from].push_back(edges_.size());
    edges_.push_back({to, room, cost});
    leaving_[to].push_back(edges_.size());
    edges_.push_back({from, 0, -cost});
  }

  bool augment() {
    constexpr int kFar = std::numeric_limits<int>::max();
    std::vector<int> cost(leaving_.size(), kFar);
    std::vector<std::size_t> via(leaving_.size());
    cost[kSource] = 0;
    for (std::deque<std::size_t> queue{kSource}; !queue.empty(); queue.pop_front()) {
      for (const std::size_t index : leaving_[queue.front()]) {
        const Edge& edge = edges_[index];
        if (edge.room < 1e-12 || cost[queue.front()] + edge.cost >= cost[edge.to]) continue;
        cost[edge.to] = cost[queue.front()] + edge.cost;
        via[edge.to] = index;
        queue.push_back(edge.to);
      }
    }
    if (cost[kSink] == kFar) return false;
    std::vector<std::size_t> path;
    for (std::size_t at = kSink; at != kSource; at = edges_[via[at] ^ 1U].to)
      path.push_back(via[at]);
    double amount = 1;
    for (const std::size_t edge : path) amount = std::min(amount, edges_[edge].room);
    for (const std::size_t edge : path) {
      edges_[edge].room -= amount;
      edges_[edge ^ 1U].room += amount;
    }
    return true;
  }

  std::vector<Edge> edges_;
  std::vector<std::vector<std::size_t>> leaving_{2};
};

}  // namespace

// Copies flow from each of today's replica sets through racks and hosts to nodes.
double least_movement(const Layout& from, std::span<const Member> before,
                      std::span<const Member> after, double floor, double ceiling) {
  std::map<std::set<MemberNumber>, double> sets;
  for (const Route& route : routes_of({&from, 1}, before)) {
    sets[{route.current.begin(), route.current.end()}] += route.range.fraction();
  }
  Network network;
  std::map<MemberNumber, std::size_t> vertices;
  for (const auto& [member, fair] : fair_shares(from, after)) {
    vertices[member] = network.add_vertex();
    network.connect(vertices[member], Network::kSink, floor * fair, ceiling * fair);
  }
  std::map<std::string, std::map<std::string, std::vector<MemberNumber>>> racks;
  for (const Member* member : members_in(from.dc, after)) {
    racks[member->profile.rack][member->profile.host].push_back(member->number);
  }
  std::size_t host_count = 0;
  for (const auto& [name, hosts] : racks) host_count += hosts.size();
  const std::size_t replicas = std::min<std::size_t>(from.replicas, vertices.size());

  for (const auto& entry : sets) {
    const double size = entry.second;
    const double copies = size * static_cast<double>(replicas);
    const auto add_domain = [&](std::size_t parent, std::size_t of_its_kind) {
      const std::size_t domain = network.add_vertex();
      network.connect(parent, domain, of_its_kind < replicas ? size : 0,
                      of_its_kind < replicas ? copies : size);
      return domain;
    };
    const std::size_t range = network.add_vertex();
    network.connect(Network::kSource, range, 0, copies);
    for (const auto& [rack_name, hosts] : racks) {
      const std::size_t rack = add_domain(range, racks.size());
      for (const auto& [host_name, members] : hosts) {
        const std::size_t host = add_domain(rack, host_count);
        for (const MemberNumber member : members) {
          network.connect(host, vertices[member], 0, size, entry.first.contains(member) ? 0 : 1);
        }
      }
    }
  }
  return network.movement();
}

}  // namespace gyre
