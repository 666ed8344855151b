#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "storage/journal.hpp"
#include "storage/ledger.hpp"
#include "storage/space.hpp"
#include "storage/tables.hpp"

namespace gyre {

// The one thread that writes the tables. It takes in the journal's segments, reclaims space in the
// time between, and waits out a full disk. Its methods are for any thread; each `done` runs on its
// own.
class Keeper {
 public:
  // The tables have inherited the journal up to `inherited`.
  Keeper(Tables& tables, Journal& journal, Ledger& ledger, Space& space, JournalPosition inherited);

  // Space::stop() must come first.
  ~Keeper();

  // `segment` has the groups up to `through` that the tables lack. One call at a time.
  void absorb(Segment segment, JournalPosition through, Callback<DiskError> done);

  void reclaim(KeySpan span, Callback<DiskError> done);

  // The share of the segment being absorbed that is still to be written.
  double left_to_absorb() const { return left_; }

  // Returns once no segment is waiting for the tables, or they are stalled.
  void await_absorption();

  // Why the tables can never be written again.
  DiskError failure() const;

 private:
  struct Absorption {
    Segment segment;
    JournalPosition through;
    Callback<DiskError> done;
  };
  struct Reclamation {
    KeySpan span;
    Callback<DiskError> done;
  };

  void run();
  void work_or_stall();
  void work();
  void take_in(const Segment& segment, JournalPosition through);
  void count_bytes();
  void trim_journal();
  void compact_if_short();
  void reclaim_some(Reclamation& reclamation);
  bool worth_thawing();
  void refuse_reclamations(const std::string& cause);

  Tables& tables_;
  Journal& journal_;
  Ledger& ledger_;
  Space& space_;
  std::optional<JournalPosition> inherited_;
  std::atomic<double> left_ = 0;

  std::uint64_t uncompacted_bytes_ = 0;  // Absorbed since compact_if_short() last acted.
  std::uint64_t free_at_stall_ = 0;
  std::chrono::steady_clock::time_point next_thaw_;
  Duration thaw_interval_{};

  // Others only add to the jobs, so the thread may work on the first without the lock.
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable worked_;
  std::deque<Absorption> absorptions_;
  std::deque<Reclamation> reclamations_;
  DiskError failure_;
  std::thread thread_;
};

}  // namespace gyre
