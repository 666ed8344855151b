#pragma once

#include <cstdint>

namespace gyre {

// Cluster-aware clients are served this far above a node's port.
inline constexpr std::uint16_t kClusterPortOffset = 2000;

}  // namespace gyre
