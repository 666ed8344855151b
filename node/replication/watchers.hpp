#pragma once

#include <map>
#include <string>

#include "node/wire/context.hpp"

namespace gyre {

// The coordinators that want news of a replica's partitions. Each is told once, or forgotten.
class Watchers {
 public:
  explicit Watchers(const ThreadContext& context) : context_(context) {}

  void add(const PartitionKey& partition, NodeId node, RequestId id);

  void notify(const PartitionKey& partition) {
    if (count_ > 0) tell(partition);
  }

 private:
  struct Watch {
    RequestId id;
    Instant until;
  };

  void tell(const PartitionKey& partition);
  void forget_old();

  ThreadContext context_;
  std::map<std::string, std::map<NodeId, Watch>, std::less<>> by_partition_;
  std::size_t count_ = 0;
  bool forgetting_ = false;
};

}  // namespace gyre
