#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "ring/topology.hpp"

namespace gyre {

// Adds the route that follows `routes`, or lengthens the last one if only their ranges differ.
inline void append(std::vector<Route>& routes, Route route) {
  if (!routes.empty() && routes.back().current == route.current &&
      routes.back().next == route.next) {
    routes.back().range.last = route.range.last;
  } else {
    routes.push_back(std::move(route));
  }
}

// Cuts the routes of `base` wherever one of `other` ends, and lets `combine(route, replicas)` amend
// each part with the replicas that `other` has there. Both must cover the ring.
template <typename Combine>
std::vector<Route> overlay(std::span<const Route> base, std::span<const Route> other,
                           Combine combine) {
  std::vector<Route> parts;
  parts.reserve(std::max(base.size(), other.size()));
  auto lower = base.begin();
  auto upper = other.begin();
  while (lower != base.end() && upper != other.end()) {
    const TokenRange range{std::max(lower->range.first, upper->range.first),
                           std::min(lower->range.last, upper->range.last)};
    Route part{range, lower->current, {}};
    combine(part, upper->current);
    append(parts, std::move(part));
    if (lower->range.last == range.last) ++lower;
    if (upper->range.last == range.last) ++upper;
  }
  return parts;
}

}  // namespace gyre
