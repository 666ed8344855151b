#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "ring/transition.hpp"
#include "tests/simulator/machine.hpp"

namespace gyre {

struct SimOptions {
  std::uint64_t seed = 1;
  int nodes = 3;
  int racks = 3;
  std::size_t cache_bytes = std::size_t{1} << 20U;
  std::size_t segment_bytes = 20'000;
  std::size_t most_page_entries = 1000;
  Duration most_sync = SimDisk::kMostSync;
  Duration tombstone_grace = NodeSettings().tombstone_grace;
  // Fewer make a ring change cheaper: it visits every range of each. Only if the cluster is formed.
  std::size_t keyspaces = kDefaultKeyspaces;
  Headroom headroom;
  std::vector<unsigned> thread_counts{1};  // Each start of a node takes one at random.
  bool form = true;                        // Else the machines are left switched off.
};

// A cluster in one thread, replayed exactly from its seed. Blocking calls advance simulated time,
// and throw std::runtime_error if the cluster does not do its part.
class SimCluster {
 public:
  explicit SimCluster(const SimOptions& options);

  // Hears of each edit that reaches any platter. It may schedule work, but not do any.
  std::function<void(const Edit&)> on_edit;

  Scheduler& scheduler() { return scheduler_; }
  SimNetwork& network() { return network_; }
  Machine& operator[](int index) { return *machines_.at(static_cast<std::size_t>(index)); }
  int size() const { return static_cast<int>(machines_.size()); }

  std::vector<int> running() const;

  // A new machine, switched off, with the first nodes as its seeds.
  int add_machine();

  void run_for(Duration time) { scheduler_.run_for(time); }

  // Until all running nodes serve and agree on a settled ring of `members`.
  void settle(int members, Duration limit = 60s);

  void isolate(int node);
  void heal() { network_.heal(); }
  void restart(int node);

  // Words are separated by spaces. Nil is "(nil)".
  std::string run(int via, std::string_view command);
  std::vector<SimReply> run_all(int via, const std::vector<Words>& pipeline);

  // Sends the command and returns at once. The string is empty until the reply comes.
  std::shared_ptr<std::string> begin(int via, std::string_view command);
  std::string await(const std::shared_ptr<std::string>& reply);

  // Null if the node answered with an error.
  nlohmann::json admin(int via, std::string_view request);

  std::vector<int> replicas(int via, const std::string& key);

 private:
  void await_ring(const std::function<bool()>& settled, int members, Duration limit);
  bool stores_one_settled_ring(int members);
  bool is_settled(int members);

  SimOptions options_;
  Scheduler scheduler_;
  SimNetwork network_;
  std::vector<std::unique_ptr<Machine>> machines_;
};

}  // namespace gyre
