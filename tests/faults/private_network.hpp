#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tests/process/client.hpp"
#include "tests/process/scratch.hpp"

namespace gyre {

// What one host sends to another and the network drops.
struct Cut {
  std::size_t from = 0;
  std::size_t to = 0;
  unsigned percent = 100;
  // Only on connections that `from` opened to the peer port. Dropping every packet in one direction
  // would silence both, since TCP needs its acknowledgements.
  bool own_connections_only = false;
};

// Hosts on a bridge, each in its own network namespace.
//
// The bridge is in a new namespace too, which the calling thread enters for good. So that thread,
// and the threads and programs that it starts, reach these hosts and nothing else, and the
// machine's own links, rules and mounts stay as they are. Where namespaces are not allowed, the
// program says so and exits with status 77.
class PrivateNetwork {
 public:
  explicit PrivateNetwork(std::size_t hosts);
  ~PrivateNetwork();
  PrivateNetwork(const PrivateNetwork&) = delete;
  PrivateNetwork& operator=(const PrivateNetwork&) = delete;

  static Address address(std::size_t host);

  // The words that run a command on that host.
  Words launcher(std::size_t host) const;

  // Replaces all cuts at once. They never affect the test's own connections.
  void set_cuts(const std::vector<Cut>& cuts);

 private:
  std::string namespace_path(std::size_t host) const;

  ScratchDirectory files_;
  std::vector<int> namespaces_;  // Descriptors, which keep them alive.
};

}  // namespace gyre
