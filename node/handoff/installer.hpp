#pragma once

#include <memory>
#include <vector>

#include "node/replication/shard.hpp"

namespace gyre {

// What a majority of a range's old replicas hold under one key.
struct Finding {
  KeyedRecord highest;
  bool unanimous = true;
};

// Brings `findings` into this replica, then calls `done`; never, if the epoch changes first.
//
// Rows are merged by version. A head is copied only if all agree on it, which proves it chosen.
// Copying the highest of differing heads could make a minority's value a majority's, so those
// partitions are settled by a round that changes nothing.
void install(const Context& context, Shard& shard, std::vector<Finding> findings, Task done);

}  // namespace gyre
