#pragma once

#include <span>

#include "ring/planner/draft.hpp"

namespace gyre {

// Prepares a finished draft for the next node to leave, whichever that will be.
//
// A rack, host or node that holds most keys can take over only those few of a leaver's ranges that
// it lacks. So nodes swap places, at no cost in movement or balance, until each has enough such
// ranges, or all are equally short of them. The draft was made for `nodes` and `layout`.
void mix_replica_sets(DraftTable& draft, const Layout& layout,
                      std::span<const Member* const> nodes);

}  // namespace gyre
