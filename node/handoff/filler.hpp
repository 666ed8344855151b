#pragma once

#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "node/handoff/checkpoint.hpp"
#include "node/handoff/sizer.hpp"
#include "node/handoff/throttle.hpp"
#include "node/sync/pull.hpp"

namespace gyre {

// Syncs all that the joint epoch asks of this node, several pieces at a time and in ascending
// order, going on from its checkpoint. Destroying it stops it.
class Filler {
 public:
  // `done` runs later, once the store's writes so far hold all of it.
  Filler(Sync& sync, Throttle& throttle, Task done);

  Transfer progress() const;

 private:
  struct Worker {
    Worker(Sync& sync, Piece piece)
        : left(std::move(piece)), pull(sync, SyncReason::handoff, {left.span}, left.sources) {}

    Piece left;
    Pull pull;
  };
  using Workers = std::list<Worker>;

  void plan(const std::vector<Piece>& stretches, const Checkpoint& checkpoint);
  void hire();
  void pull_page(Workers::iterator worker);
  void on_page(Workers::iterator worker, const KeySpan& synced, Duration took);
  std::uint32_t page_bytes() const;
  void save_checkpoint();
  double recent_bytes() const;

  Sync& sync_;
  Runtime& runtime_;
  Throttle& throttle_;
  Task done_;
  std::optional<Sizer> sizer_;
  Workers workers_;            // Ascending.
  std::deque<Piece> waiting_;  // Ascending, and above the workers'.

  double total_bytes_ = 0;  // Estimated.
  std::uint64_t received_bytes_ = 0;
  std::uint64_t record_bytes_ = 0;
  std::size_t last_page_bytes_ = 0;
  std::uint32_t prompt_page_bytes_;  // What the network and the disks pass without long delay.

  Duration slowest_page_{};  // Of late.

  Instant began_ = runtime_.now();
  Instant last_progress_ = began_;
  double recent_bytes_ = 0;  // As of the last progress, with older ones counting less.
  Pull::Attempt last_failure_;
  Scope scope_;
};

}  // namespace gyre
