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

  // For behind() and congested(). The room between them is for the writes already begun.
  static constexpr std::size_t kBehindBytes = std::size_t{192} << 20U;
  static constexpr std::size_t kCongestedBytes = std::size_t{512} << 20U;

  // `defer` runs a task at the end of the loop turn.
  Store(Disk& disk, std::size_t segment_bytes, Callback<Task> defer,
        Callback<std::string> on_failure);

  // `value` is a Record or plain bytes.
  template <typename Value>
  Sequence put(std::string_view key, const Value& value) {
    open_.group.put(key, value);
    return written();
  }

  // Starts no append: the write goes with the next one, or at hurry(). when_synced() only waits
  // for it, while when_all_synced() and reclaim() hurry.
  template <typename Value>
  Sequence put_lazily(std::string_view key, const Value& value) {
    open_.group.put(key, value);
    return open_number_;
  }

  void hurry();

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
  void when_all_synced(Task task);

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
  void forget_loss(std::uint64_t number);

  // Bulk work that went on would only slow other writes. Tables that are short of room may wait
  // for that very work.
  bool lagging() const { return disk_.lagging() && room() == Room::ample; }

  // The tables are so far behind that no new write should be begun.
  bool behind() const;

  // So much is waiting for the disk that nothing more should be admitted.
  bool congested() const;

  std::uint64_t approximate_bytes() const { return disk_.approximate_bytes(); }

  // For callers that find stored bytes they cannot decode.
  void fail(const std::string& cause);

 private:
  struct Pending {
    Group group;
    std::vector<Task> waiters;
    bool due = false;  // Not all of its writes are lazy.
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
  void flush_soon();
  void flush_writes();
  void flush_reads();
  bool survived(const DiskError& error);

  Disk& disk_;
  Callback<Task> defer_;
  Callback<std::string> on_failure_;

  Pending open_;
  std::deque<Pending> closed_;  // Split off, and ahead of the open group.
  std::size_t closed_bytes_ = 0;
  std::size_t waiters_ = 0;  // For all groups.
  std::shared_ptr<Group> syncing_ = std::make_shared<Group>();
  std::vector<Task> syncing_waiters_;
  Sequence open_number_ = 1;
  Sequence synced_ = 0;
  std::vector<Reclaim> reclaims_;  // Waiting for the writes before them.

  std::vector<Lookup> lookups_;
  std::vector<Callback<Lookup>> readers_;
  bool flush_deferred_ = false;
  bool failed_ = false;
};

}  // namespace gyre
