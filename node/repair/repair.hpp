#pragma once

#include "node/repair/auditor.hpp"
#include "node/repair/catch_up.hpp"
#include "node/repair/forced_repair.hpp"
#include "node/repair/hints.hpp"
#include "node/repair/mender.hpp"
#include "node/repair/purger.hpp"
#include "node/repair/reclaimer.hpp"
#include "node/sync/measurer.hpp"
#include "node/sync/source.hpp"

namespace gyre {

// All that keeps this node's copy whole and small with no operator.
class Repair {
 public:
  Repair(Sync& sync, const RepairHost& host, Duration tombstone_grace, std::size_t most_hint_bytes);

  void start();

  // Call at once, after the zones have been replaced.
  void on_ring_adopted();
  void on_loss(const Loss& loss);

  void receive(NodeId from, SyncMessage& message);

  // Returns how many spans it gave up on.
  std::size_t accept_loss();

  bool is_stuck_mending() const { return mender_.is_stuck(); }
  Hints& hints() { return hints_; }
  ForcedRepair& forced() { return forced_; }
  const RepairCounts& counts() const { return upkeep_.counts; }

 private:
  Sync& sync_;
  Upkeep upkeep_;
  Source source_{sync_};
  Measurer measurer_{sync_};
  Survey survey_{upkeep_};
  Hints hints_;
  CatchUp catch_up_{upkeep_};
  Auditor auditor_{upkeep_, survey_};
  ForcedRepair forced_{upkeep_, survey_};
  Purger purger_{upkeep_};
  Mender mender_{upkeep_};
  Reclaimer reclaimer_{upkeep_};
  std::shared_ptr<const Topology> topology_;  // The last one adopted.
};

}  // namespace gyre
