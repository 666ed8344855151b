#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>

#include "ring/planner/draft.hpp"
#include "ring/planner/quotas.hpp"

namespace gyre {

using LoadLevel = std::function<double(const Quota&)>;

// A chain's price is what it adds to the data moved, for each unit of load that it shifts. A direct
// handover costs 1, passing on a piece that moves anyway is free, and undoing a move earns 1.
inline constexpr int kAnyPrice = std::numeric_limits<int>::max();

struct Shift {
  LoadLevel keep;  // Load comes from vacancies and from nodes above this,
  LoadLevel fill;  // and goes to nodes below this. Above `keep` only if `dearest` is negative.
  int dearest = kAnyPrice;
  std::optional<double> until_moved;  // No chain takes the data moved past this, up or down.
};

// Shifts load until one side runs out or nothing connects them, cheapest chains first: a replaces b
// in one range, c replaces a in another, and so on. At any price, a chain exists from any node
// above its fair share to some node below.
//
// The draft must move the least data that its loads allow, as it does after `hand_over`, and still
// does afterwards. So once no chain with a negative price is left between two levels, no table
// with loads between them moves less.
void shift_along_chains(DraftTable& draft, std::span<const Quota> quotas, const Shift& shift);

}  // namespace gyre
