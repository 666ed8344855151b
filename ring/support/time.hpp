#pragma once

#include <chrono>

namespace gyre {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;

// A reading of one node's monotonic clock. It means nothing on another node or after a restart.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// Time since 1970 by some clock, which may be wrong and may jump.
using WallTime = std::chrono::sys_time<Duration>;

}  // namespace gyre
