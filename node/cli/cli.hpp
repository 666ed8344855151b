#pragma once

#include <functional>
#include <string>
#include <vector>

#include "node/cli/console.hpp"
#include "node/config/node_options.hpp"

namespace gyre {

using NodeRunner = std::function<void(const NodeOptions&)>;

// Runs one command line, given without the program's name, and returns the exit status: 0 done,
// 1 failed, 2 wrong usage. SIGPIPE must be ignored.
int run_cli(std::vector<std::string> arguments, const Console& console, const NodeRunner& run_node);

}  // namespace gyre
