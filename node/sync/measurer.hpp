#pragma once

#include <map>
#include <string>

#include "node/sync/sync.hpp"

namespace gyre {

// Tells a node that is about to sync which keyspaces are empty here, and about how large the others
// are. It reads one short page of each that is not.
class Measurer {
 public:
  explicit Measurer(Sync& sync) : sync_(sync) {}

  void receive(const Caller& caller);

 private:
  struct Job {
    NodeId caller;
    Epoch epoch = 0;
    SpanSet doubts;  // When it began.
    Sizes sizes;
  };

  void sample_from(Job job, const std::string& key);
  std::uint64_t extrapolate(const ScanPage& sample, const KeySpan& keyspace) const;
  void finish(Job job);

  Sync& sync_;
  // Callers repeat their question, and the answer goes to the last, which they still wait for.
  std::map<NodeId, RequestId> serving_;
};

}  // namespace gyre
