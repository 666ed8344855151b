#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "node/config/address.hpp"
#include "node/config/secrets.hpp"
#include "ring/ids.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// A file of this name in a data directory means that its node has left the cluster.
inline constexpr const char* kRetiredMark = "DECOMMISSIONED";

// This one means that the cluster has removed the node, whose data is still there.
inline constexpr const char* kRemovedMark = "REMOVED";

// What the operator asked of `gyre node`, each value checked on its own.
struct NodeOptions {
  std::filesystem::path data_dir;
  Address listen{"127.0.0.1", kDefaultPort};
  std::optional<Address> advertise;
  std::vector<Address> seeds;

  // Fixed by joining a cluster. One left out later keeps its stored value.
  std::optional<std::string> cluster_name;
  std::optional<std::string> dc;
  std::optional<std::string> rack;
  std::optional<std::string> host_name;
  std::optional<double> weight;

  std::optional<NodeId> replace;

  std::optional<Secrets> secrets;
  bool plaintext_clients = false;
  std::size_t cache_bytes = std::size_t{256} << 20U;
  std::optional<unsigned> threads;
  Duration tombstone_grace = 60s;
  bool verbose = false;
};

}  // namespace gyre
