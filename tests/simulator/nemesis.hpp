#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tests/simulator/operator.hpp"

namespace gyre {

// Harms a cluster and changes its ring, with a random subset of the faults that it knows: some bugs
// show only when other faults stay out of the way.
class Nemesis {
 public:
  struct Counts {
    std::uint64_t faults = 0;
    std::uint64_t clock_jumps = 0;
    std::uint64_t damages = 0;
    std::uint64_t disk_failures = 0;  // That stopped a node.
  };

  explicit Nemesis(SimCluster& cluster);

  // One fault, ring change or heal.
  void strike();

  // Ends every fault but wrong clocks and frames under way. Throws std::runtime_error if a node has
  // stopped for a reason that it was not given.
  void heal();

  // Heals for good, and waits until the ring is at rest. Returns the number of members.
  int finish();

  const Counts& counts() const { return counts_; }

 private:
  struct Fault {
    const char* name;
    std::function<void(int node)> inflict;
    double share_of_runs;
    int weight;
  };

  void lose_frames(int node);
  void duplicate_frames(int node);
  void reorder_frames(int node);
  void delay_frames(int node);
  void cut_link(int node);
  void isolate(int node);
  void split(int node);
  void pause(int node);
  void jump_clock(int node);
  void cut_power(int node);
  void restart(int node);
  void restart_all(int node);
  void slow_disk(int node);
  void fail_disk(int node);
  void fill_disk(int node);
  void damage(int node);

  int any_node();
  KeySpan any_span(const Platter& platter);
  void revive(int node);

  SimCluster& cluster_;
  Random& random_;
  std::vector<Fault> faults_;  // Each as often as its weight.
  Operator operator_{cluster_};
  Counts counts_;
};

}  // namespace gyre
