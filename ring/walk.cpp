#include "ring/walk.hpp"

#include <limits>

#include "ring/overlay.hpp"
#include "ring/spread.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

struct Owners {
  std::vector<const Member*> nodes;
  std::vector<NodeIndex> of_token;
};

Owners owners_of(const Layout& layout, std::span<const Member> members) {
  constexpr NodeIndex kUnseen = std::numeric_limits<NodeIndex>::max();
  std::vector<NodeIndex> indexes(members.size(), kUnseen);
  Owners owners;
  for (const VirtualNode& token : layout.tokens) {
    const Member* member = find_member(members, token.owner);
    INVARIANT(member != nullptr);
    NodeIndex& index = indexes[member - members.data()];
    if (index == kUnseen) {
      index = static_cast<NodeIndex>(owners.nodes.size());
      owners.nodes.push_back(member);
    }
    owners.of_token.push_back(index);
  }
  return owners;
}

// From the order in which the replicas are met to the order in which they are taken.
NodeList in_order_taken(const NodeList& met, const Spread& spread) {
  NodeList taken;
  for (const Level level : kLevels) {
    for (const NodeIndex node : met) {
      if (spread.apart(node, taken, level)) taken.push_back(node);
    }
  }
  return taken;
}

std::vector<Route> routes_of(const Layout& layout, std::span<const Member> members) {
  const std::vector<ReplicaSet> replicas = walk(layout, members);
  std::vector<Route> routes;
  Token first;
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    const Token token = layout.tokens[i].token;
    if (token < first) continue;  // No key lies between this token and the one before.
    const Token last{token.value | (kKeyTokenStep - 1)};
    append(routes, {{first, last}, replicas[i], {}});
    if (last == kLastToken) return routes;
    first = {last.value + 1};
  }
  append(routes, {{first, kLastToken}, replicas.front(), {}});
  return routes;
}

}  // namespace

std::vector<ReplicaSet> walk(const Layout& layout, std::span<const Member> members) {
  const Owners owners = owners_of(layout, members);
  const Spread spread(owners.nodes, layout.replicas);

  NodeList met;
  for (const NodeIndex owner : owners.of_token) spread.offer(met, owner);

  // A token's replicas are among its owner and the next token's replicas. Going counter-clockwise
  // therefore needs no search, however far away the nearest node of some rack or host is.
  std::vector<ReplicaSet> replicas(layout.tokens.size());
  for (std::size_t i = replicas.size(); i-- > 0;) {
    met = spread.pick({owners.of_token[i]}, met);
    for (const NodeIndex node : in_order_taken(met, spread)) {
      replicas[i].push_back(owners.nodes[node]->number);
    }
  }
  return replicas;
}

std::vector<Route> routes_of(std::span<const Layout> layouts, std::span<const Member> members) {
  std::vector<Route> routes{{{Token{}, kLastToken}, {}, {}}};
  for (const Layout& layout : layouts) {
    routes = overlay(routes, routes_of(layout, members), [](Route& route, const ReplicaSet& more) {
      route.current.insert(route.current.end(), more.begin(), more.end());
    });
  }
  return routes;
}

}  // namespace gyre
