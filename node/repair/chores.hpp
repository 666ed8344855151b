#pragma once

#include <vector>

#include "node/repair/inspection.hpp"
#include "node/repair/upkeep.hpp"
#include "node/runtime/join.hpp"
#include "node/runtime/scope.hpp"

namespace gyre {

// Clears a span of what is due, page by page: deletes expired keys and debris, settles untidy
// heads, and purges tombstones. Destroying it stops it, which must be done when the epoch changes.
//
// A tombstone may go only when no replica has an older version, or can still be given one. So every
// replica first confirms that it has exactly that tombstone. See Purger for the rest.
class Chores {
 public:
  struct Result {
    bool completed = true;     // Not if a step failed, or no tombstone could be confirmed.
    Pacer::Urgency urgency{};  // The highest that a page called for.
  };

  // `replicas` is the whole set of a zone that is not moving. `done` may destroy this.
  Chores(Upkeep& upkeep, KeySpan span, std::vector<NodeId> replicas, Deadline deadline,
         Callback<Result> done);

 private:
  void next_page();
  void run_rounds(InspectedPage page);
  void clear(const std::string& debris_key, const Join& join);
  void confirm(std::vector<KeyedRecord> tombstones);
  void purge(std::vector<KeyedRecord> tombstones, const std::vector<Page>& pages);
  void end_page(bool succeeded);

  Upkeep& upkeep_;
  Sync& sync_;
  KeySpan remaining_;
  std::vector<NodeId> replicas_;
  Deadline deadline_;
  Callback<Result> done_;
  Pacer::Urgency highest_urgency_ = Pacer::Urgency::routine;
  bool asked_any_ = false;
  bool confirmed_any_ = false;
  Instant page_began_;
  Pacer::Urgency urgency_ = Pacer::Urgency::routine;
  Scope scope_;
};

}  // namespace gyre
