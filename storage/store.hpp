#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/disk.hpp"

namespace gyre {

class Backlog;

// A larger segment costs memory (up to three are held) and time to restart. It saves compaction.
inline constexpr std::size_t kDefaultSegmentBytes = std::size_t{64} << 20U;

// Group commit over a Disk: the writes made while one fsync runs share the next. Writes reach the
// journal in order, and those made by one task reach it together, but for allow_split().
// Event-loop thread only.
//
// The first disk error or damaged record is final: `on_failure` hears of it once, and no callback
// runs afterwards, so nothing is acknowledged that may not be there.
class Store {
 public:
  // Counts groups. Zero is always synced.
  using Sequence = std::uint64_t;

  // `defer` runs a task at the end of the loop turn.
  Store(Disk& disk, std::size_t segment_bytes, Callback<Task> defer,
        Callback<std::string> on_failure);

  // `value` is a Record or plain bytes.
  template <typename Value>
  Sequence put(std::string_view key, const Value& value) {
    open_.group.put(key, value);
    return written();
  }

  Sequence put_lazily(std::string_view key, const Record& record) {
    open_.group.put(key, record);
    return open_number_;
  }
  void hurry() { written(); }

  Sequence erase(std::string_view key) {
    open_.group.erase(key);
    return written();
  }

  // Later writes need not reach the journal together with the earlier ones. A disk that is short of
  // space can then take them a little at a time.
  void allow_split();

  Sequence last_write() const { return open_.group.empty() ? open_number_ - 1 : open_number_; }
  Sequence last_synced() const { return synced_; }
  bool is_synced(Sequence sequence) const { return sequence <= synced_ && !failed_; }

  // Runs `task` once that group survives power loss; at once if it does already.
  void when_synced(Sequence sequence, Task task);
  void when_all_synced(Task task) {
    hurry();
    when_synced(last_write(), std::move(task));
  }

  // Sees the writes synced before this call; may miss others. `done` runs later.
  void read(Lookup lookup, Callback<Lookup> done);

  // Sees the writes synced before this call, and any part of the later ones. A page may be empty
  // and still end early.
  void scan(KeySpan span, std::size_t budget, Callback<ScanPage> done);

  // Gives back the space of what has been erased or overwritten in `span`. Fails if the disk is too
  // full for that.
  void reclaim(KeySpan span, Callback<DiskError> done);

  Room room() const { return disk_.room(); }

  // What is left once the writes made so far are in the journal.
  Headroom headroom() const;

  void watch_losses(Callback<const Loss&> on_loss) { disk_.watch_losses(std::move(on_loss)); }

  // Waits until the tables have all so far, or a restart would meet a damaged journal again.
  void forget_loss(std::uint64_t number) {
    when_absorbed(last_write(), [this, number] { disk_.forget_loss(number); });
  }

  // A whole segment waits for the one that the tables are taking in. Bulk work that went on would
  // only take more memory.
  bool lagging() const;

  // The tables are so far behind that no new write should be begun.
  bool behind() const;

  // So much is waiting for the disk that nothing more should be admitted.
  bool congested() const;

  std::uint64_t approximate_bytes() const;

  // For callers that find stored bytes they cannot decode.
  void fail(const std::string& cause);

 private:
  struct Pending {
    Group group;
    std::vector<Task> waiters;
  };

  struct Reclaim {
    Sequence after;
    KeySpan span;
    Callback<DiskError> done;
  };

  Sequence written();
  Sequence next_to_append() const { return open_number_ - closed_.size(); }
  std::size_t queued_bytes() const { return closed_bytes_ + open_.group.bytes().size(); }
  void begin_reclaims();
  void when_absorbed(Sequence sequence, Task task);
  void flush_soon();
  void flush_writes();
  void absorb_if_due();
  void flush_reads();
  std::optional<Edit> find_in_backlogs(std::string_view key);
  bool survived(const DiskError& error);

  Disk& disk_;
  std::size_t segment_bytes_;
  Callback<Task> defer_;
  Callback<std::string> on_failure_;

  Pending open_;
  std::deque<Pending> closed_;  // Split off, and ahead of the open group.
  std::size_t closed_bytes_ = 0;
  std::size_t waiters_ = 0;  // For all groups.
  std::vector<Task> syncing_waiters_;
  Sequence open_number_ = 1;
  Sequence synced_ = 0;
  std::size_t syncing_bytes_ = 0;

  std::shared_ptr<Backlog> backlog_;
  std::shared_ptr<Backlog> absorbing_;  // Older. Null unless the disk is at it.
  Sequence absorbed_ = 0;
  std::vector<std::pair<Sequence, Task>> awaiting_tables_;
  std::vector<Reclaim> reclaims_;  // Waiting for the tables to have the writes before them.

  std::vector<Lookup> lookups_;
  std::vector<Callback<Lookup>> readers_;
  bool flush_deferred_ = false;
  bool urgent_ = false;
  bool failed_ = false;
};

}  // namespace gyre
