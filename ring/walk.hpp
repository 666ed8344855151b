#pragma once

#include <span>
#include <vector>

#include "ring/topology.hpp"

namespace gyre {

// The replicas of the range that ends at each of the layout's tokens, in the same order.
//
// The walk goes clockwise from the token and skips nodes already chosen and nodes in a rack
// already used. When racks run out it takes skipped nodes in the order met, other hosts first.
// A host belongs to its rack: one name in two racks is two hosts.
//
// `members` is ascending by number and includes every token's owner. Takes time linear in the
// tokens.
std::vector<ReplicaSet> walk(const Layout& layout, std::span<const Member> members);

// Where the layouts together put each key: ascending routes with no gaps, none of them moving.
std::vector<Route> routes_of(std::span<const Layout> layouts, std::span<const Member> members);

}  // namespace gyre
