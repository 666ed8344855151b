#pragma once

#include <set>
#include <string>

#include "tests/simulator/sim_cluster.hpp"

namespace gyre {

// Changes a cluster's ring at random, with no regard for what is going on. Each act is given a
// machine, and may find that it has nothing to do.
class Operator {
 public:
  explicit Operator(SimCluster& cluster)
      : cluster_(cluster), random_(cluster.scheduler().random()) {}

  // Damage can be mended only from another node.
  void keep_two_members() { least_members_ = 2; }

  void join(int node);
  void leave(int node);
  void reweight(int node);
  void abort(int node);
  void throttle(int node);

  // These switch the machine off for some seconds. It may be back before they are done with it.
  void remove(int node);
  void replace(int node);
  void mislay(int node);  // Long enough for a change to give up on it.

  // It has rightly stopped for good, or is about to.
  bool is_gone(int node);

  // It should not be started.
  bool keeps_off(int node) { return away_.contains(node) || is_gone(node); }

  // Waits until every request has been dealt with, and those to leave have been carried out.
  // `heal` is called as it waits. Returns the number of members.
  int finish(const std::function<void()>& heal);

 private:
  int add_joiner();
  bool may_go(int node);
  void take_away(int node, Duration time);
  void ask_any(const std::string& request);
  bool is_member(int node);
  bool all_are_members();

  SimCluster& cluster_;
  Random& random_;
  int least_members_ = 1;
  std::set<int> going_;    // Asked to leave, or to be removed or replaced.
  std::set<int> leavers_;  // The first of those.
  std::set<int> anchors_;  // They stay, so that each joiner keeps a seed.
  std::set<int> away_;
};

}  // namespace gyre
