#pragma once

#include <span>

#include "ring/ring.hpp"

namespace gyre {

// Parts of a node's fair share.
struct ShareLimits {
  double floor = 0;
  double ceiling = 0;
};

// No plan leaves a node outside these, even if data must move twice for it.
inline constexpr ShareLimits kShareLimits{0.9701, 1.0099};

// A plan moves more than this, over the sum of all increases in fair shares, only if every table
// within the share limits would. It then moves at most this times what the best of them does.
inline constexpr double kMovementLimit = 1.0499;

// The layout that follows `from` when the members change from `before` to `after`. Deterministic.
//
// Both lists ascend by number, and a member in both keeps its rack and host. Only members of the
// layout's datacenter count, and `after` must have one. To found a datacenter, pass a layout with
// no tokens and an empty `before`.
Layout plan_layout(const Layout& from, std::span<const Member> before,
                   std::span<const Member> after);

}  // namespace gyre
