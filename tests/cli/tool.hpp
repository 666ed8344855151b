#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "node/cli/cli.hpp"

namespace gyre {

using Words = std::vector<std::string>;

struct ToolRun {
  int status = -1;
  std::string out;
  std::string err;
  NodeOptions node;  // What `gyre node` would have run with.
};

inline ToolRun run_tool(const Words& arguments, const std::string& input = "",
                        bool terminal = false) {
  std::istringstream in(input);
  std::ostringstream out;
  std::ostringstream err;
  ToolRun run;
  run.status = run_cli(arguments, {in, out, err, terminal, terminal, terminal},
                       [&](const NodeOptions& options) { run.node = options; });
  run.out = out.str();
  run.err = err.str();
  return run;
}

}  // namespace gyre
