#pragma once

#include <span>
#include <vector>

#include "ring/spread.hpp"

namespace gyre {

// One row of a table of ranges. It reaches to where the next row begins, or to the ring's end.
struct Assignment {
  Token first;        // A key's token; zero in the first row.
  NodeList replicas;  // A whole set that the spread allows, in any order.
};

// Tokens whose walk gives every key exactly the replicas that `table` assigns to it.
// `spread` was made from `nodes`, and every node occurs in the table.
std::vector<VirtualNode> compile_tokens(std::span<const Assignment> table,
                                        std::span<const Member* const> nodes, const Spread& spread);

}  // namespace gyre
