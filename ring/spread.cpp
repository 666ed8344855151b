#include "ring/spread.hpp"

#include <algorithm>
#include <map>
#include <string_view>

namespace gyre {

Spread::Spread(std::span<const Member* const> nodes, std::uint32_t wanted_replicas)
    : replicas_(std::min<std::size_t>(wanted_replicas, nodes.size())) {
  std::map<std::string_view, std::uint32_t> racks;
  std::map<std::pair<std::uint32_t, std::string_view>, std::uint32_t> hosts;
  for (const Member* node : nodes) {
    const auto rack = racks.try_emplace(node->profile.rack, racks.size()).first->second;
    const auto host = hosts.try_emplace({rack, node->profile.host}, hosts.size()).first->second;
    domains_.push_back({rack, host, static_cast<NodeIndex>(domains_.size())});
  }
  counts_ = {racks.size(), hosts.size(), nodes.size()};
}

Level Spread::next_level(const NodeList& chosen) const {
  for (const Level level : {Level::rack, Level::host}) {
    if (domains(level) >= replicas_) return level;
    std::size_t used = 0;
    for (auto node = chosen.begin(); node != chosen.end(); ++node) {
      const auto shares = [&](NodeIndex other) {
        return domain(other, level) == domain(*node, level);
      };
      if (std::none_of(chosen.begin(), node, shares)) ++used;
    }
    // Every place left is needed for a domain that has no copy yet.
    if (domains(level) - used == replicas_ - chosen.size()) return level;
  }
  return Level::node;
}

void Spread::offer(NodeList& chosen, NodeIndex node) const {
  if (chosen.size() < replicas_ && apart(node, chosen, next_level(chosen))) chosen.push_back(node);
}

NodeList Spread::pick(const NodeList& front, const NodeList& back) const {
  NodeList chosen;
  for (const NodeIndex node : front) offer(chosen, node);
  for (const NodeIndex node : back) offer(chosen, node);
  return chosen;
}

}  // namespace gyre
