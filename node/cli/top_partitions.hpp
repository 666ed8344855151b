#pragma once

#include "node/cli/command_line.hpp"

namespace gyre {

// `gyre toppartitions`, which asks every node that is up.
void add_top_partitions_command(CommandLine& line);

}  // namespace gyre
