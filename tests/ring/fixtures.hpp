#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "ring/planner/shares.hpp"
#include "ring/support/random.hpp"
#include "ring/topology.hpp"
#include "ring/transition.hpp"

namespace gyre {

inline NodeId node_id(std::uint64_t number) {
  return {1, number};
}

inline Profile in_rack(std::string rack, double weight = 1, std::string host = "host") {
  return {"dc", std::move(rack), std::move(host), weight};
}

// Numbered from 1.
std::vector<Member> members_of(const std::vector<Profile>& profiles);

// Member number n has node_id(n).
Ring ring_of(const std::vector<Profile>& profiles);

// The walk as the manual words it, sharing nothing with the real one.
ReplicaSet naive_walk(const Layout& layout, std::span<const Member> members, Token from);

// How the nodes of a generated cluster are spread.
struct Shape {
  std::uint32_t racks = 1;
  std::uint32_t hosts_per_rack = 0;  // Zero gives every node its own host.
  std::vector<double> weights{1};
  std::uint32_t replicas = kDefaultReplicas;

  // For the node that is `nth` to be made. The racks take turns.
  Profile profile(std::uint32_t nth, Random& random) const;
  std::string describe() const;
};

inline const std::vector<double> kMixed{0.5, 1, 1, 2, 4};

inline const std::vector<Shape> kShapes{
    {1, 1},         {1, 1, kMixed}, {1, 0, kMixed}, {1, 5, kMixed}, {2, 0},
    {2, 3, kMixed}, {3, 0, kMixed}, {4, 0},         {5, 0, kMixed}, {8, 0, kMixed},
};

// A layout that is planned anew after each batch of changes to its members.
class PlannedCluster {
 public:
  struct State {
    Layout layout;
    std::vector<Member> members;
  };

  PlannedCluster(Shape shape, std::uint32_t nodes, std::uint64_t seed);

  void join();  // In a random rack.
  void leave();
  void reweight();

  // One of those, keeping the size within a quarter of `usual_size`.
  enum class Kind { join, leave, reweight };
  Kind change_at_random(std::size_t usual_size, Random& random);

  void plan();

  const State& before() const { return before_; }
  const State& now() const { return now_; }
  std::size_t size() const { return pending_.size(); }
  Balance balance() const;
  Movement movement() const;
  double tokens_per_node() const;

  // Whether before or after the last plan some rack, host or node was so near the bound on its
  // share that the ranges for a direct handover may not exist.
  bool tight() const;

  // Whether the last plan both added weight and took some away.
  bool two_way() const;

 private:
  void add(std::uint32_t nth);

  Shape shape_;
  Random random_;
  std::uint32_t made_ = 0;
  std::vector<Member> pending_;
  State before_;
  State now_;
};

}  // namespace gyre
