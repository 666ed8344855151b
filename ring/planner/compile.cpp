#include "ring/planner/compile.hpp"

#include <algorithm>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// The nodes to put in front of `met` so that the walk picks `replicas`. `held_since` gives each
// node's first row in the run that it is in now.
NodeList steering(const NodeList& replicas, const NodeList& met, const Spread& spread,
                  std::span<const std::size_t> held_since) {
  NodeList front;
  for (;;) {
    const NodeList picked = spread.pick(front, met);
    const std::size_t before = front.size();
    for (const NodeIndex node : replicas) {
      if (!contains(picked, node)) front.push_back(node);
    }
    if (front.size() == before) return front;
    INVARIANT(front.size() <= replicas.size());
    // New tokens push out the replica met last, so that place is for whoever is needed least long.
    std::ranges::sort(front, {}, [&](NodeIndex node) { return std::pair(held_since[node], node); });
  }
}

}  // namespace

// Goes counter-clockwise, like the walk. The tokens of a row start at its last key and fill the
// positions after it, where no key can lie.
std::vector<VirtualNode> compile_tokens(std::span<const Assignment> table,
                                        std::span<const Member* const> nodes,
                                        const Spread& spread) {
  std::vector<VirtualNode> tokens;
  std::vector<std::size_t> held_since(nodes.size(), table.size());
  NodeList met;
  std::uint64_t end = 0;  // Where the following row begins, modulo 2^64.
  for (std::size_t row = table.size(); row-- > 0;) {
    for (const NodeIndex node : table[row].replicas) {
      std::size_t& since = held_since[node];
      since = std::min(since, row);
      while (since > 0 && contains(table[since - 1].replicas, node)) --since;
    }
    const NodeList front = steering(table[row].replicas, met, spread, held_since);
    for (std::size_t i = front.size(); i-- > 0;) {
      tokens.push_back({{end - kKeyTokenStep + i}, nodes[front[i]]->number});
    }
    met = spread.pick(front, met);
    end = table[row].first.value;
  }
  std::ranges::reverse(tokens);
  return tokens;
}

}  // namespace gyre
