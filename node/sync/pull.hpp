#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gossip/node_state.hpp"
#include "node/sync/installer.hpp"
#include "node/sync/sweeper.hpp"

namespace gyre {

// The one sync, behind handoff, hints, audits and mending. It fetches a selection, page by page,
// from a majority of its replicas: the data comes from one, and the others confirm its
// digest and count.
// Destroying it stops it, which must be done when the epoch changes.
class Pull {
 public:
  // `replicas` is the current set of all of the selection; to mend from all, the next set too. For
  // a mend, this replica must have raised its fence since it was damaged.
  Pull(Sync& sync, SyncReason reason, Selection selection, std::vector<NodeId> replicas);

  // `done` runs later, with the span that is now synced and durable, or else after a pause with an
  // empty one. It may destroy the pull.
  void pull_page(Callback<const KeySpan&> done, std::uint32_t page_bytes = kUsualPageBytes);

  // `on_written` hears how far the selection is complete in the store's writes, before they are
  // synced. So what it writes then shares their fsync, and is never durable without them.
  void watch_writes(Callback<const std::string&> on_written) {
    on_written_ = std::move(on_written);
  }

  // It will wait at least so long for an answer. One that comes too late is sent again.
  void set_least_patience(Duration patience) { least_patience_ = patience; }

  // What became of the last page.
  struct Attempt {
    std::size_t received_bytes = 0;
    std::size_t record_bytes = 0;  // Unpacked, as they are stored.
    Stall stall = Stall::none;     // Why it failed, unless it was only put off.
    NodeId stalled_on;
  };
  const Attempt& last_attempt() const { return attempt_; }

  bool finished() const { return remaining_.span.empty(); }
  unsigned failures_in_a_row() const { return failures_; }
  // If the last page failed for a replica's damage, where that ends.
  const std::optional<std::string>& blocked_until() const { return blocked_until_; }
  std::size_t changed_records() const { return changed_; }

 private:
  void order_replicas();
  void take_turns();
  void ask(std::size_t first, std::size_t last, std::optional<Summary> expected);
  void on_pages(const std::vector<Page>& pages, const std::vector<NodeId>& asked);
  void install(const KeySpan& covered);
  void succeed(const KeySpan& covered);
  void fail(Stall stall, NodeId stalled_on);
  void pause(Duration time);

  Sync& sync_;
  SyncReason reason_;
  std::string begin_;
  std::string furthest_;  // Going over old ground again is no progress.
  Selection remaining_;
  std::vector<NodeId> replicas_;  // The source, then the witnesses, then the rest.
  std::size_t needed_;
  unsigned failures_ = 0;
  Duration least_patience_{};
  std::size_t changed_ = 0;
  Callback<const std::string&> on_written_;

  // The page under way.
  Callback<const KeySpan&> done_;
  std::optional<std::string> blocked_until_;
  std::uint32_t page_bytes_ = 0;
  Attempt attempt_;
  Listings listings_{{}};  // The source's first.
  Ballot purge_floor_;
  Ballot purge_promise_;
  std::optional<Installer> installer_;
  std::optional<Sweeper> sweeper_;
  Scope scope_;
};

}  // namespace gyre
