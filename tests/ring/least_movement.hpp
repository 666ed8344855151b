#pragma once

#include <span>

#include "ring/ring.hpp"

namespace gyre {

// The least data that any planner must move from `from` to bring every node of `after` between
// `floor` and `ceiling` times its fair share. Solved exactly, so only for small clusters.
double least_movement(const Layout& from, std::span<const Member> before,
                      std::span<const Member> after, double floor, double ceiling);

}  // namespace gyre
