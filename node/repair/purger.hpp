#pragma once

#include "node/repair/upkeep.hpp"
#include "node/sync/records.hpp"

namespace gyre {

// A replica's side of a purge. With a tombstone gone, nothing stored keeps an older version out, so
// it closes each way by which one could still come:
//
// - A late Accept, or a round that heard an older version: it promises the purge's ballot.
// - A page on its way here: pulls are told to skip the partition.
// - Its own head, which may carry an older change to a row: such a row stays.
// - A replica that mends, and so never sees the tombstone: pages pass the promise on.
// - A retry that looks in the head for its own trace: the purge floor puts it in doubt.
class Purger {
 public:
  explicit Purger(Upkeep& upkeep) : upkeep_(upkeep), sync_(upkeep.sync) {}

  void receive(const Caller& caller, Purge purge);

 private:
  void erase(Partitions::Partition& partition, const Partitions::Rows& rows,
             const PartitionItems<KeyedRecord>& tombstones, const Ballot& ballot);

  Upkeep& upkeep_;
  Sync& sync_;
};

}  // namespace gyre
