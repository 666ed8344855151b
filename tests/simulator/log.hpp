#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "tests/simulator/scheduler.hpp"

namespace gyre {

// Prints a line, with the simulated time, if GYRE_SIM_LOG is set.
template <typename... Args>
void sim_log(const Scheduler& scheduler, fmt::format_string<Args...> format, Args&&... args) {
  static const bool wanted = std::getenv("GYRE_SIM_LOG") != nullptr;
  if (!wanted) return;
  fmt::print("{:11.6f} {}\n", scheduler.now() / 1.0s,
             fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gyre
