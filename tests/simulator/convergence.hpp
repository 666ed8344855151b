#pragma once

#include <optional>
#include <string>

#include "tests/simulator/sim_cluster.hpp"

namespace gyre {

struct Convergence {
  bool purged = true;        // No tombstone may remain.
  std::string expired_text;  // If given, no record may contain it.
};

// Reads only the platters of the running machines, whose ring must be settled, and so repairs
// nothing. Says what keeps them from this state, if anything: each holds exactly the records of its
// ranges, in the versions that the other replicas have, and no hint or loss.
std::optional<std::string> find_divergence(SimCluster& cluster, const Convergence& wanted = {});

// Lets time pass, with no command. Throws std::runtime_error if they still diverge after `limit`.
void await_convergence(SimCluster& cluster, const Convergence& wanted = {}, Duration limit = 60s);

}  // namespace gyre
