#pragma once

#include <vector>

#include "node/handoff/duties.hpp"
#include "node/replication/partitions.hpp"

namespace gyre {

// Deletes every record in `stretches`, a page at a time, and calls `done` once that is synced.
// It stops, without calling `done`, as soon as the epoch changes.
void sweep_away(const Context& context, Partitions& partitions, std::vector<Stretch> stretches,
                Task done);

}  // namespace gyre
