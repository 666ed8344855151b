#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "node/sync/sync.hpp"

namespace gyre {

// The name of the key's type. Empty if there is no entry, or it has expired.
std::string live_type(std::optional<std::string_view> entry, WallTime now);

// Tells a node that scans which keys this replica has. It passes over the rows of large values and
// collections without reading more than the first.
class KeyLister {
 public:
  explicit KeyLister(Sync& sync) : sync_(sync) {}

  // False if the message is for another part of the node.
  bool try_serve(NodeId from, SyncMessage& message);

 private:
  struct Job;

  void read_on(std::unique_ptr<Job> job);
  void end_within_partition(std::unique_ptr<Job> job);
  void answer(Job& job);

  Sync& sync_;
  std::size_t serving_ = 0;
};

}  // namespace gyre
