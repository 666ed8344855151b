#pragma once

#include <span>

#include "ring/ring.hpp"

namespace gyre {

// The layout that follows `from` when the members change from `before` to `after`. Deterministic.
//
// Both lists ascend by number, and a member in both keeps its rack and host. Only members of the
// layout's datacenter count, and `after` must have one. To found a datacenter, pass a layout with
// no tokens and an empty `before`.
Layout plan_layout(const Layout& from, std::span<const Member> before,
                   std::span<const Member> after);

}  // namespace gyre
