#pragma once

#include <string>

namespace gyre {

struct ResolvedHost {
  std::string ip;
  bool loopback = false;
  bool wildcard = false;
};

// Blocks, so it is for start-up. Prefers IPv4, as peers do when they connect.
// Throws std::runtime_error with the cause and the remedy.
ResolvedHost resolve_host(const std::string& host);

}  // namespace gyre
