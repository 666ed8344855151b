#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ring/ring.hpp"

namespace gyre {

// What to call a node in a sentence.
using NodeNamer = std::function<std::string(const Member&)>;

// Why the shares of the layout's nodes cannot follow their weights to within a tenth, or why its
// racks do not protect it: at most three remarks, each with the cause, figures and a remedy. None
// for a sound topology, or for having one rack, which promises no protection.
//
// `members` are those that the layout places, ascending by number. Nodes are called by their ids
// unless `name` is given.
std::vector<std::string> explain_imbalance(const Layout& layout, std::span<const Member> members,
                                           const NodeNamer& name = {});

}  // namespace gyre
