#include <unistd.h>

#include <csignal>
#include <iostream>

#include "node/cli/cli.hpp"
#include "node/server/run_node.hpp"

#ifdef GYRE_MIMALLOC
#include <mimalloc.h>
#endif

int main(int argc, char** argv) {
#ifdef GYRE_MIMALLOC
  // The cache is read at random, so with small pages most reads would also miss the TLB.
  mi_option_enable(mi_option_large_os_pages);
#endif
  // A peer that hangs up is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  // So is a file that reaches `ulimit -f`.
  std::signal(SIGXFSZ, SIG_IGN);
  // Tied to stdio, std::cin would take a failed read for the end of the input.
  std::ios::sync_with_stdio(false);
  const gyre::Console console{.in = std::cin,
                              .out = std::cout,
                              .err = std::cerr,
                              .in_is_terminal = isatty(STDIN_FILENO) == 1,
                              .out_is_terminal = isatty(STDOUT_FILENO) == 1,
                              .err_is_terminal = isatty(STDERR_FILENO) == 1};
  return gyre::run_cli({argv + 1, argv + argc}, console, gyre::run_node);
}
