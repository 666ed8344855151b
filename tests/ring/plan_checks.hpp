#pragma once

#include "tests/ring/fixtures.hpp"

// What every plan must meet, measured by walking the tokens.
namespace gyre {

void require_balanced(const PlannedCluster& cluster);

// Also that the last plan moved at most 1.05, unless it was tight or went two ways. Tells whether
// it did move at most that.
bool require_good_plan(const PlannedCluster& cluster);

// Also that a plan which moved more had no better choice. Slow beyond some 20 nodes.
bool require_best_plan(const PlannedCluster& cluster);

}  // namespace gyre
