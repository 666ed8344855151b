#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulator/sim_cluster.hpp"

namespace gyre {

// The part of a workload that uses a hash, a set, a sorted set and a queue, all in many small
// pages. Each member of the first three is a register, which the checker of strings can judge.
class Collections {
 public:
  // Fills them with members that no later command touches. The cluster is healthy.
  explicit Collections(SimCluster& cluster);
  ~Collections();
  Collections(const Collections&) = delete;
  Collections& operator=(const Collections&) = delete;

  Words next_command();

  // Takes a call of next_command(), and gives it as one on a register, if it is that.
  std::optional<Call> record(Call call);

  // On a healed cluster with no command in flight. It reads every register into `history`, checks
  // the counts and the queue, and then deletes everything. Throws what is wrong.
  void verify_and_delete(int via, std::vector<Call>& history);

  // Whether any running machine has a record of theirs with a body, apart from heads.
  bool have_rows_left() const;

 private:
  Call run(int via, const Words& command);
  void verify_members(int via, const Words& read, const Words& count, const Words& list,
                      std::vector<Call>& history);

  SimCluster& cluster_;
  Random& random_;
  std::vector<Call> queue_calls_;
  int values_ = 0;
};

}  // namespace gyre
