#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "node/config/address.hpp"

namespace gyre {

inline constexpr unsigned kMostDevNodes = 100;

struct DevOptions {
  std::optional<unsigned> nodes;  // By default, those that the directory holds, or 3 at first.
  std::filesystem::path data_dir = "gyre-data";
  unsigned port = kDefaultPort;
  std::optional<std::string> tombstone_grace;  // As typed.
};

struct DevNode {
  std::string name;
  std::filesystem::path data_dir;
  Address address;
  std::string rack;  // Should it be new.

  // How the node came to be out of the cluster, if it is, as in "node2 was removed".
  std::optional<std::string> departure() const;
};

struct DevPlan {
  std::vector<DevNode> nodes;
  std::vector<std::string> notes;  // How earlier runs shaped the plan.
};

// Chooses the nodes to run. Every member from an earlier run is among them, since the others need
// it for their quorums. A node's number fixes its port and rack, and is not given out again.
DevPlan plan_dev_cluster(const DevOptions& options);

}  // namespace gyre
