#pragma once

#include "node/cli/client_commands.hpp"
#include "node/config/node_options.hpp"

namespace gyre {

// Prints the plan that a node started with `options` would cause, as one of its seeds sees it.
void preview_join(const NodeOptions& options, const ClientRequest& request, const Console& console);

}  // namespace gyre
