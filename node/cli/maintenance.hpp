#pragma once

#include "node/cli/client_commands.hpp"

// The commands that look after one node. Each throws when it fails.
namespace gyre {

void repair(const ClientRequest& request, const Console& console);
void compact(const ClientRequest& request, const Console& console);
void drain(const ClientRequest& request, const Console& console);

}  // namespace gyre
