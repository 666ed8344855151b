#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "node/sync/installer.hpp"
#include "node/sync/sweeper.hpp"

namespace gyre {

// The one sync, behind handoff, hints, audits and mending. It fetches a selection, page by page,
// from a majority of its replicas: the data comes from one, and the others compare a digest.
// Destroying it stops it, which must be done when the epoch changes.
class Pull {
 public:
  // `replicas` is the current set of all of the selection; to mend from all, the next set too. For
  // a mend, this replica must have raised its fence since it was damaged.
  Pull(Sync& sync, SyncReason reason, Selection selection, std::vector<NodeId> replicas);

  // `done` runs later, with the span that is now synced and durable, or else after a pause with an
  // empty one. It may destroy the pull.
  void pull_page(Callback<const KeySpan&> done);

  bool finished() const { return remaining_.span.empty(); }
  unsigned failures_in_a_row() const { return failures_; }
  // If the last page failed for a replica's damage, where that ends.
  const std::optional<std::string>& blocked_until() const { return blocked_until_; }
  std::size_t changed_records() const { return changed_; }

 private:
  void order_replicas();
  void ask(std::size_t first, std::size_t last, const KeySpan& span,
           std::optional<std::uint64_t> digest);
  void on_pages(std::vector<Page> pages, const KeySpan& asked);
  void install(const KeySpan& covered);
  void succeed(const KeySpan& covered);
  void fail();

  Sync& sync_;
  SyncReason reason_;
  std::string begin_;
  std::string furthest_;  // Going over old ground again is no progress.
  Selection remaining_;
  std::vector<NodeId> replicas_;  // The source, then the witnesses, then the rest.
  std::size_t needed_;
  unsigned failures_ = 0;
  std::size_t changed_ = 0;

  // The page under way.
  Callback<const KeySpan&> done_;
  std::optional<std::string> blocked_until_;
  std::vector<Page> pages_;  // The source's first.
  std::optional<Installer> installer_;
  std::optional<Sweeper> sweeper_;
  Scope scope_;
};

}  // namespace gyre
