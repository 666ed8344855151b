#pragma once

#include <algorithm>

namespace gyre {

inline constexpr unsigned kMostThreads = 64;

// How many threads serve commands unless the operator says. Half the cores are left to the kernel,
// ZeroMQ and the disk. On a few cores, passing commands between threads costs more than it gains;
// and all threads feed one journal and one LevelDB, which more of them would only wait for.
constexpr unsigned usual_threads(unsigned cores) {
  return cores < 6 ? 1 : std::min(cores / 2, 8U);
}

}  // namespace gyre
