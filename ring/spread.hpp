#pragma once

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

#include "ring/ring.hpp"

namespace gyre {

// A node's position in the list from which a Spread was made.
using NodeIndex = std::uint32_t;
using NodeList = boost::container::small_vector<NodeIndex, 6>;

inline bool contains(const NodeList& nodes, NodeIndex node) {
  return std::ranges::find(nodes, node) != nodes.end();
}

// Failure domains, widest first. Each lies within one of the level before.
enum class Level : std::uint8_t { rack, host, node };
inline constexpr std::array kLevels{Level::rack, Level::host, Level::node};

// The rule that the walk and the planner share: a replica set has as many nodes, hosts and racks as
// the replica count and the datacenter allow.
//
// The sets that obey it are the bases of a matroid. So picking greedily never leads to a dead end,
// and a node that `pick` passes over stays passed over whatever is put in front of it.
class Spread {
 public:
  Spread(std::span<const Member* const> nodes, std::uint32_t wanted_replicas);

  std::size_t nodes() const { return domains_.size(); }
  std::size_t replicas() const { return replicas_; }

  // Domains are numbered from 0 at each level.
  std::uint32_t domain(NodeIndex node, Level level) const {
    return domains_[node][static_cast<std::size_t>(level)];
  }
  std::size_t domains(Level level) const { return counts_[static_cast<std::size_t>(level)]; }

  // Whether `node` lies in another domain than all of `others`.
  bool apart(NodeIndex node, const NodeList& others, Level level) const {
    return std::ranges::none_of(
        others, [&](NodeIndex other) { return domain(other, level) == domain(node, level); });
  }

  // The level at which one more node must be apart from `chosen`, a proper part of a replica set.
  Level next_level(const NodeList& chosen) const;

  // Adds `node` unless no replica set contains it along with `chosen`.
  void offer(NodeList& chosen, NodeIndex node) const;

  // Offers the nodes of `front`, then those of `back`.
  NodeList pick(const NodeList& front, const NodeList& back = {}) const;

 private:
  std::vector<std::array<std::uint32_t, kLevels.size()>> domains_;
  std::array<std::size_t, kLevels.size()> counts_{};
  std::size_t replicas_;
};

}  // namespace gyre
