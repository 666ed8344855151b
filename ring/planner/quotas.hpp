#pragma once

#include <span>
#include <vector>

#include "ring/planner/shares.hpp"

namespace gyre {

// How far a plan lets a node stray from its fair share by choice. Correcting every node after every
// change would cost a token for each pair of nodes; a narrower band means more tokens.
inline constexpr double kBand = 0.008;

// What a plan wants of one node.
struct Quota {
  double fair = 0;
  double start = 0;      // What it holds before the plan.
  double aim = 0;        // What it should hold afterwards.
  bool gaining = false;  // Its fair share rises.
  bool losing = false;   // Its fair share falls.
};

struct QuotaStanding {
  const Member* member = nullptr;
  double held = 0;
  double fair_before = 0;
  double fair_after = 0;  // Zero for a leaver.
};

// A quota for each node, in the same order. The aims move no more data than the change in fair
// shares needs. Unless `touch_all`, they involve as few nodes as the band allows.
std::vector<Quota> set_quotas(std::span<const QuotaStanding> nodes, bool touch_all);

}  // namespace gyre
