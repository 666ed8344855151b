#pragma once

#include "node/cli/console.hpp"
#include "node/cli/dev_plan.hpp"

namespace gyre {

// Runs a local cluster as children of this process, from the same binary, until SIGINT, SIGTERM or
// SIGHUP. Throws if a node fails to start or none is left. Those signals stay blocked afterwards.
void run_dev_cluster(const DevOptions& options, const Console& console);

}  // namespace gyre
