#pragma once

#include <span>
#include <string>
#include <vector>

#include "ring/topology.hpp"

// Which failures would leave keys without a majority of their replicas.
namespace gyre {

struct Exposure {
  std::size_t ranges = 0;
  double fraction = 0;  // Of all keys.
};

// In both, the worst failure is the one that exposes most keys. If none exposes any, nobody is
// named. `routes` are those of one layout, and `members` ascend by number.

struct RackExposure {
  std::string rack;
  Exposure lost;
};
RackExposure worst_rack(std::span<const Route> routes, std::span<const Member> members);

struct PairExposure {
  std::vector<MemberNumber> nodes;  // Two, unless there is only one.
  Exposure lost;
};
PairExposure worst_pair(std::span<const Route> routes);

}  // namespace gyre
