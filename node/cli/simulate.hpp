#pragma once

#include "node/cli/command_line.hpp"

namespace gyre {

// Declares `gyre simulate`, which plans ring changes as a cluster would and measures the results.
void add_simulate(CommandLine& line);

}  // namespace gyre
