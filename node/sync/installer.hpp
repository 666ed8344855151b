#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "node/runtime/join.hpp"
#include "node/runtime/scope.hpp"
#include "node/sync/records.hpp"
#include "node/sync/sync.hpp"

namespace gyre {

enum class SyncReason : std::uint8_t {
  handoff,  // The ring is moving the range.
  repair,   // This replica may have missed writes.
  mend,     // This replica may have forgotten what it had, and wipes it first.
  // Likewise, where no round can finish without this replica. So it hears all the others and takes
  // the highest head: none higher can be hidden, and every later round meets it.
  mend_from_all,
};

constexpr bool mends(SyncReason reason) {
  return reason == SyncReason::mend || reason == SyncReason::mend_from_all;
}

// Brings what a majority of replicas hold into this one. Destroying it stops it.
//
// Rows are merged by version. A head is copied only if all agree on it, which proves it chosen.
// Copying the highest of differing heads could make a minority's value a majority's, so those
// partitions are settled by a round that changes nothing.
class Installer {
 public:
  // Construct it before asking for the records, so that it learns of every purge since.
  Installer(Sync& sync, SyncReason reason);
  ~Installer();
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;

  // `findings` ascend. `done` runs later, and hears whether all of it could be done.
  void install(std::vector<Finding> findings, Callback<bool> done);

  // The records that it has copied or settled.
  std::size_t changed() const { return changed_; }

 private:
  using Partition = Partitions::Partition;

  void install_cold(std::vector<Finding>& findings, const Shards::Stock& stock);
  bool take_cold(const Finding& found, const Ballot& own);
  void visit_each(std::vector<Finding> findings, Callback<bool> done);
  bool may_write(const PartitionKey& partition) const;
  void merge_rows(PartitionItems<Finding>& found, const Join& join);
  void take_head(const PartitionKey& key, Finding found, const Join& join);
  bool needs_nothing(const Ballot& own, const Ballot& highest, bool chosen) const;

  Sync& sync_;
  SyncReason reason_;
  std::list<std::set<std::string>>::iterator purged_;
  SpanSet doubts_then_ = sync_.shards.doubts();
  std::size_t changed_ = 0;
  Scope scope_;
};

}  // namespace gyre
