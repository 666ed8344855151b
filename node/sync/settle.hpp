#pragma once

#include "node/sync/sync.hpp"

namespace gyre {

// Runs a round that changes nothing, but stores one head on all the partition's replicas that
// answer, and drops the row changes that they have applied. `done` hears whether it succeeded.
void settle(Sync& sync, PartitionKey partition, Callback<bool> done);

// A record written this recently may well be on its way to the replicas that lack it.
bool is_young(const Standing& standing, const Ballot& version);

}  // namespace gyre
