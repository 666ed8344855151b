#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/disk.hpp"
#include "storage/journal_index.hpp"

namespace gyre {

// The last edit of each key that the tables lack, as an index of the journal. It covers the open
// segment, and the closed one before it until that is released. An edit that is overwritten while
// it is here never reaches the tables. No I/O; any thread, and no call holds up another for long.
class Backlog {
 public:
  using Entry = JournalIndex::Entry;

  // Consecutive entries.
  struct Listing {
    std::vector<Entry> entries;
    std::string end;           // As a ScanPage's.
    std::uint64_t oldest = 0;  // The spots stay good for as long as oldest() is this.
  };

  // The backlog at one moment.
  struct Load {
    JournalPosition end;
    std::uint64_t oldest = 0;  // The first segment that is not released.
    std::uint64_t wanted = 0;  // Somebody waits for `oldest` to get here.
    std::uint64_t closed_bytes = 0;
    std::uint64_t live_bytes = 0;  // Of the keys and values that it has.
    std::uint64_t closed_live_bytes = 0;
    std::uint64_t memory = 0;

    bool has_closed() const { return oldest < end.segment; }

    // What it adds to Disk::approximate_bytes().
    std::uint64_t approximate_bytes() const;
  };

  explicit Backlog(std::uint64_t first_segment);

  // Takes a durable group that ends at `end`, but for its notes.
  void add(std::string_view group, JournalPosition end);

  // The journal has got this far, maybe by beginning a segment.
  void reach(JournalPosition end);

  // Asks for all so far to be absorbed. That is done when oldest() reaches the result.
  std::uint64_t want_all();

  // The closed segment has no entry left. Its file may be overwritten after this call.
  void release();

  Load load() const;
  std::uint64_t oldest() const { return oldest_; }

  // As JournalIndex::find().
  void find(std::span<const std::string_view> keys, std::span<std::optional<Spot>> spots) const;

  // Stops after the entry whose key and value pass `budget` bytes, or at many entries.
  Listing list(const KeySpan& span, std::size_t budget) const;
  Listing list_closed(const KeySpan& span, std::size_t budget) const;

  // The tables have the closed segment's entries in `span`.
  void drop_closed(const KeySpan& span);

  // Unless its key has been written again.
  void drop(const Entry& entry);

  static std::uint32_t checksum_of(std::string_view value);

 private:
  Listing list(const KeySpan& span, std::size_t budget, JournalIndex::Filter wanted) const;

  mutable std::mutex mutex_;
  JournalIndex index_;
  JournalPosition end_;
  std::atomic<std::uint64_t> oldest_;
  std::uint64_t wanted_ = 0;
  std::uint64_t closed_bytes_ = 0;
};

}  // namespace gyre
