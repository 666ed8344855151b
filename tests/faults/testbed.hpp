#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "tests/faults/private_network.hpp"
#include "tests/process/cluster.hpp"
#include "tests/process/workload.hpp"

namespace gyre {

// Nodes, by index.
using Group = std::vector<std::size_t>;

// Every packet between the two groups, in both directions.
std::vector<Cut> cuts_between(const Group& left, const Group& right);

// What one group's nodes say to the other's, while messages the other way arrive.
std::vector<Cut> cuts_from(const Group& senders, const Group& receivers);

// Real nodes, each with a network namespace and a wall clock of its own. The racks take turns.
class Testbed {
 public:
  static constexpr std::size_t kRacks = 3;
  static constexpr std::chrono::seconds kTombstoneGrace{2};

  // None is started.
  explicit Testbed(std::size_t nodes);

  TestNode& operator[](std::size_t node) { return cluster_[node]; }
  TestCluster& cluster() { return cluster_; }
  PrivateNetwork& network() { return network_; }

  Group all() const { return all_but({}); }
  Group all_but(const Group& group) const;
  Group rack(std::size_t index) const;

  TestClient client(std::size_t node) const;

  // Clients of those nodes. Fills in the password.
  Workload start_clients(const Group& nodes, WorkloadOptions options) const;

  // Sets how far the node's wall clock is ahead, also for later starts. A running node's jumps
  // within two seconds. Monotonic clocks are left alone.
  void set_clock(std::size_t node, std::chrono::seconds offset);

  // How far ahead the node's wall clock was when it last logged a line, less the time since.
  std::chrono::seconds logged_clock(std::size_t node);

  // Until each of `observers` calls each of `lost` down.
  void await_seen_down(const Group& lost, const Group& observers);

  // Throws if a node has ended in any way but by SIGKILL.
  void require_no_exit();

 private:
  std::string clock_file(std::size_t node) const;

  std::size_t size_;
  PrivateNetwork network_;
  ScratchDirectory files_;
  std::string password_;
  TestCluster cluster_;
};

}  // namespace gyre
