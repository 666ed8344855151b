#pragma once

#include <span>

#include "ring/ring.hpp"

namespace gyre {

// No plan leaves a node outside these parts of its fair share, even if data must move twice for it.
inline constexpr double kShareFloor = 0.975;
inline constexpr double kShareCeiling = 1.0095;

// The layout that follows `from` when the members change from `before` to `after`. Deterministic.
//
// Both lists ascend by number, and a member in both keeps its rack and host. Only members of the
// layout's datacenter count, and `after` must have one. To found a datacenter, pass a layout with
// no tokens and an empty `before`.
Layout plan_layout(const Layout& from, std::span<const Member> before,
                   std::span<const Member> after);

}  // namespace gyre
