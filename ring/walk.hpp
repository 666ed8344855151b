#pragma once

#include <span>
#include <vector>

#include "ring/topology.hpp"

namespace gyre {

// The replicas of the range that ends at each of the layout's tokens, in the same order.
//
// The walk goes clockwise from the token and skips nodes already chosen and nodes in a rack
// already used. When racks run out it takes skipped nodes in the order met, other hosts first.
std::vector<ReplicaSet> walk(const Layout& layout, std::span<const Member> members);

}  // namespace gyre
