#pragma once

#include <optional>

#include "tests/process/cluster.hpp"
#include "tests/process/workload.hpp"

// What the tests of ring changes share.
namespace gyre {

// Until each running node stores just the keys that `gyre ring` gives it, and each key has three
// copies. The cluster holds `count` numbered keys, and any shared ones.
void await_exact_copies(TestCluster& cluster, std::size_t count);

// The ring's tokens with their owners' ids, and their replicas.
Json tokens_of(const TestNode& node);

// A started cluster that holds numbered keys, each node in a rack of its own unless told.
class BusyCluster : public TestCluster {
 public:
  BusyCluster(Rigor rigor, const std::vector<Words>& flags = kThreeRacks);

  // Clients call this node until verify().
  void start_load(const TestNode& node);

  // Makes a change take about a minute, so that a test can act in its midst, or lets it go.
  void slow_down();
  void speed_up();

  // Until the node sees a change that has moved some of its data, but not all.
  static void await_midway(const TestNode& node);

  // Once the running nodes have settled: clients saw no error and a linearizable history, every key
  // has its value, and no copy is missing or left over.
  void verify();

 private:
  std::size_t keys_;
  std::optional<Workload> workload_;
};

inline const std::vector<Words> kFourRacks{
    {"--rack", "r1"}, {"--rack", "r2"}, {"--rack", "r3"}, {"--rack", "r4"}};

}  // namespace gyre
