#pragma once

#include <vector>

#include "node/sync/records.hpp"
#include "node/sync/sync.hpp"

namespace gyre {

// Has each replica sync the findings in which its version is not the highest. A finding's
// versions are those of `replicas`. `done` hears whether all have, at once if none has to.
void hint_laggards(Sync& sync, const std::vector<NodeId>& replicas,
                   const std::vector<Finding>& findings, bool deletions, Duration patience,
                   Callback<bool> done);

}  // namespace gyre
