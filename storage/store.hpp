#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "storage/disk.hpp"

namespace gyre {

// Group commit over a Disk: the writes made while one fsync runs share the next. Writes reach the
// disk in order, and those made by one task reach it together. Event-loop thread only.
//
// The first disk error or damaged record is final: `on_failure` hears of it once, and no callback
// runs afterwards, so nothing is acknowledged that may not be there.
class Store {
 public:
  // Counts groups. Zero is always synced.
  using Sequence = std::uint64_t;

  // `defer` runs a task at the end of the loop turn.
  Store(Disk& disk, Callback<Task> defer, Callback<std::string> on_failure);

  Sequence write(Edit edit);

  Sequence last_write() const { return open_.edits.empty() ? open_number_ - 1 : open_number_; }
  bool is_synced(Sequence sequence) const { return sequence <= synced_ && !failed_; }

  // Runs `task` once that group survives power loss; at once if it does already.
  void when_synced(Sequence sequence, Task task);

  // Sees synced writes; may miss others.
  void read(Lookup lookup, Callback<Lookup> done);

  // Sees every write made before this call.
  void scan(KeySpan span, std::size_t budget, Callback<ScanPage> done);

  // So much is waiting for the disk that no more work should be admitted.
  bool congested() const;

  // For callers that find stored bytes they cannot decode.
  void fail(const std::string& cause);

  Disk& disk() { return disk_; }

 private:
  struct Group {
    std::vector<Edit> edits;
    std::vector<Task> waiters;
    std::size_t bytes = 0;
  };

  void flush_soon();
  void flush_writes();
  void flush_reads();
  bool survived(const DiskError& error);

  Disk& disk_;
  Callback<Task> defer_;
  Callback<std::string> on_failure_;
  Group open_;
  Group syncing_;
  Sequence open_number_ = 1;
  Sequence synced_ = 0;
  std::vector<Lookup> lookups_;
  std::vector<Callback<Lookup>> readers_;
  bool flush_deferred_ = false;
  bool failed_ = false;
};

}  // namespace gyre
