#pragma once

#include "node/cli/client_commands.hpp"

// The commands that change the ring, and those around them. Each throws when it fails.
namespace gyre {

// Each prints the plan, asks for confirmation, starts the change and follows it to its end. The
// weight is in `request.value`.
void decommission(const ClientRequest& request, const Console& console);
void remove_nodes(const ClientRequest& request, const Console& console);
void reweight(const ClientRequest& request, const Console& console);
void abort_change(const ClientRequest& request, const Console& console);
void recover(const ClientRequest& request, const Console& console);

// What --dry-run prints after the plan, or with --json in its place.
void finish_dry_run(const ClientRequest& request, const Console& console, const Json& plan);

void set_stream_limit(const ClientRequest& request, const Console& console);
void show_stream_limit(const ClientRequest& request, const Console& console);

}  // namespace gyre
