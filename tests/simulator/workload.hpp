#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/simulator/sim_cluster.hpp"

namespace gyre {

struct WorkloadOptions {
  int clients = 6;
  int keys = 6;  // Of each kind: counters and strings, alone and sharing a hash tag.
  // Only rushes touch these two kinds, each in heads and in rows.
  int quiet_keys = 0;  // Soon deleted and then left alone, so that a revived value is seen.
  int brief_keys = 0;  // They expire within a second, and are not in the history.
  Duration longest_pause = 20ms;
  double large_values = 0.02;  // The chance that a value is stored in chunks.
  double collections = 0;      // The chance that a command is on a collection.
  std::vector<int> via;        // Empty for all machines.
};

// Clients that send random commands until stopped, and the history of what they saw.
class Workload {
 public:
  // Every value of a brief key, and each of its chunks, contains this.
  static constexpr std::string_view kBriefText = "~~~~~~~~";

  Workload(SimCluster& cluster, WorkloadOptions options);
  ~Workload();

  // A few more clients send about so many commands in all, with hardly a pause.
  void rush(int commands);

  // Waits for the commands in flight.
  void stop();

  // Adds a GET of every key to the history. Returns whether all were answered.
  bool read_everything(int via);

  // Checks the collections, if any, deletes them, and waits until their pages are gone. Throws what
  // is wrong.
  void finish_collections(int via);

  const std::vector<Call>& history() const;
  std::size_t count(Call::Status status) const;
  Duration longest_wait() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace gyre
