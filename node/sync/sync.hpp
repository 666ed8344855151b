#pragma once

#include <cstdint>
#include <list>
#include <set>
#include <string>

#include "node/shards/shards.hpp"
#include "node/sync/exchange.hpp"
#include "node/sync/rate_limit.hpp"
#include "node/sync/zones.hpp"

namespace gyre {

// What handoff and every kind of repair work with. One per node.
struct Sync {
  Sync(const Context& context, Shards& shards)
      : context(context), shards(shards), exchange(context) {}

  Context context;
  Shards& shards;
  Exchange exchange;
  Zones zones;                              // Of the adopted ring.
  RateLimit handing_over{context.runtime};  // What this node sends for handoff.

  // For each page on its way here, the head keys of the partitions purged since it was asked for.
  // It may hold older values of those, and no tombstone is left to keep them out.
  std::list<std::set<std::string>> purged_under_pulls;
};

}  // namespace gyre
