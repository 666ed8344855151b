#pragma once

#include "node/cli/command_line.hpp"

namespace gyre {

// Declares the commands that talk to a running node, with their options and help.
void add_client_commands(CommandLine& line);

}  // namespace gyre
