#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "storage/journal.hpp"
#include "storage/ledger.hpp"
#include "storage/overlay.hpp"
#include "storage/rhythm.hpp"
#include "storage/space.hpp"
#include "storage/tables.hpp"

namespace gyre {

// The one thread that writes the tables. It takes in the journal's segments, reclaims space in the
// time between, and waits out a full disk. Its methods are for any thread; each `done` runs on its
// own.
class Keeper {
 public:
  struct Charges {
    Tables& tables;
    Journal& journal;
    Backlog& backlog;
    Overlay& overlay;
    Ledger& ledger;
    Space& space;
  };

  // A long journal is given back once next to nothing has been appended for `quiet_time`.
  Keeper(const Charges& charges, Duration quiet_time);

  // Space::stop() must come first.
  ~Keeper();

  // As Disk has them.
  void limit_segments(std::uint64_t bytes) { segment_bytes_ = bytes; }
  void absorb(Callback<DiskError> done);
  void reclaim(KeySpan span, Callback<DiskError> done);
  std::uint64_t arrears() const { return arrears_; }

  Rhythm rhythm() const;

  // For the appender. The first returns when the tables' pace allows so many more bytes.
  void before_append(std::size_t bytes);
  void after_append();

  // Why the tables can never be written again.
  DiskError failure() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Job {
    std::uint64_t after;  // It waits for the backlog's oldest segment to be this one.
    Callback<DiskError> done;
    KeySpan span;  // What is left to reclaim.
  };

  void add(std::deque<Job>& jobs, Job job);
  Job* first_ready(std::deque<Job>& jobs);
  void finish_first(std::deque<Job>& jobs, const DiskError& error);
  void refuse(std::deque<Job>& jobs, const std::string& cause);
  void wake();
  bool review();

  void run();
  bool work_or_stall();
  bool work();
  void absorb_some();
  void release_segment();
  void count_bytes();
  void trim_journal();
  void compact_if_short();
  bool may_reclaim();
  void reclaim_some();
  void shed_journal_if_quiet();
  bool worth_thawing();

  Tables& tables_;
  Journal& journal_;
  Backlog& backlog_;
  Overlay& overlay_;
  Ledger& ledger_;
  Space& space_;
  const Duration quiet_time_;
  std::atomic<std::uint64_t> segment_bytes_ = kDefaultSegmentBytes;
  std::atomic<std::uint64_t> arrears_ = 0;

  std::optional<std::string> absorbed_to_;  // A key, while the closed segment is being absorbed.
  std::uint64_t uncompacted_bytes_ = 0;     // Absorbed since compact_if_short() last acted.
  Clock::time_point next_reclaim_;
  JournalPosition quiet_from_;
  Clock::time_point quiet_since_ = Clock::now();
  std::uint64_t free_at_stall_ = 0;
  Clock::time_point next_thaw_;
  Duration thaw_interval_{};

  // Others only add to the jobs, so the thread may work on the first without the lock.
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable worked_;
  bool woken_ = false;
  std::deque<Job> absorptions_;
  std::deque<Job> reclamations_;
  DiskError failure_;
  std::thread thread_;
};

}  // namespace gyre
