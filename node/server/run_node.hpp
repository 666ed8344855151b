#pragma once

#include "node/config/node_options.hpp"

namespace gyre {

// Serves until SIGINT, SIGTERM or the end of a decommission. Throws std::runtime_error, with the
// cause and the remedy, if the node cannot start or cannot go on.
void run_node(const NodeOptions& options);

}  // namespace gyre
