#include "ring/exposure.hpp"

#include <algorithm>
#include <map>
#include <string_view>

namespace gyre {
namespace {

// How many of a route's replicas may fail.
std::size_t spare_copies(const Route& route) {
  return route.current.size() - majority_of(route.current.size());
}

void add(Exposure& exposure, const Route& route) {
  ++exposure.ranges;
  exposure.fraction += route.range.fraction();
}

struct Holding {
  Exposure all;
  std::map<MemberNumber, Exposure> shared;  // With each node of a higher number.
};

}  // namespace

RackExposure worst_rack(std::span<const Route> routes, std::span<const Member> members) {
  std::map<std::string_view, Exposure> exposures;
  std::vector<std::string_view> racks;
  for (const Route& route : routes) {
    racks.clear();
    for (const MemberNumber replica : route.current) {
      const std::string_view rack = find_member(members, replica)->profile.rack;
      const auto earlier = static_cast<std::size_t>(std::ranges::count(racks, rack));
      if (earlier == spare_copies(route)) add(exposures[rack], route);
      racks.push_back(rack);
    }
  }
  RackExposure worst;
  for (const auto& [rack, lost] : exposures) {
    if (lost.fraction > worst.lost.fraction) worst = {std::string(rack), lost};
  }
  return worst;
}

PairExposure worst_pair(std::span<const Route> routes) {
  const std::size_t spare = spare_copies(routes.front());  // The same in all routes of a layout.
  if (spare >= 2) return {};
  std::map<MemberNumber, Holding> holdings;
  for (const Route& route : routes) {
    for (const MemberNumber node : route.current) {
      Holding& holding = holdings[node];
      add(holding.all, route);
      for (const MemberNumber other : route.current) {
        if (other > node) add(holding.shared[other], route);
      }
    }
  }
  if (holdings.size() == 1) return {{holdings.begin()->first}, holdings.begin()->second.all};

  PairExposure worst;
  const auto consider = [&](MemberNumber first, MemberNumber second, Exposure lost) {
    if (lost.fraction > worst.lost.fraction) worst = {{first, second}, lost};
  };
  for (auto first = holdings.begin(); first != holdings.end(); ++first) {
    const auto& [all, shared] = first->second;
    if (spare == 1) {
      for (const auto& [second, both] : shared) consider(first->first, second, both);
      continue;
    }
    // With no copy to spare, a range is lost with either node.
    for (auto second = std::next(first); second != holdings.end(); ++second) {
      const auto found = shared.find(second->first);
      const Exposure both = found == shared.end() ? Exposure{} : found->second;
      consider(first->first, second->first,
               {all.ranges + second->second.all.ranges - both.ranges,
                all.fraction + second->second.all.fraction - both.fraction});
    }
  }
  return worst;
}

}  // namespace gyre
