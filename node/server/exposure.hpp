#pragma once

#include <string>

#include "node/config/node_options.hpp"

namespace gyre {

struct NetworkExposure {
  std::string listen_ip;
  Address advertised;
};

// Where the node listens and what it tells others. Throws std::runtime_error, with the cause and
// the remedy, if that would leave it unprotected or unreachable.
NetworkExposure check_exposure(const NodeOptions& options);

}  // namespace gyre
