#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "node/core/reports.hpp"

// What a ring change would do, for the operator to see before it starts.
namespace gyre {

// Stands for a node that has not been started yet. No real id is like it.
inline constexpr NodeId kPreviewedJoiner{0, 1};

struct Plan {
  const char* verb = "";
  NodeId subject;
  Topology joint;
  bool undoes = false;  // The transition is not made, but taken back.
  std::optional<std::string> refusal;
  bool forcible = false;
  std::vector<std::string> warnings;
  std::string joiner_address;  // Of kPreviewedJoiner.
};

Json plan_report(const ClusterView& view, const Plan& plan);

// Fractions of all keys, by their current replicas that are up; the worst of any placement.
struct Exposed {
  double under_replicated = 0;
  double without_majority = 0;
  double without_copy = 0;
};

Exposed exposure_of(const Topology& topology, const std::set<NodeId>& down);

}  // namespace gyre
