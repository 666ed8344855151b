#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <mutex>

#include "ring/support/time.hpp"
#include "storage/disk.hpp"
#include "storage/file.hpp"

namespace gyre {

inline constexpr const char* kTooFullToCompact = "the disk is too full to compact the tables";

// Watches the free space of a directory's file system, and lets writes wait for it. Any thread.
class Space {
 public:
  explicit Space(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // What the tables hold, and what they have yet to take in. Either may need room for a copy.
  std::atomic<std::uint64_t> table_bytes = 0;
  std::atomic<std::uint64_t> journal_bytes = 0;

  // The part of the tables that is clients' data.
  std::atomic<std::uint64_t> data_bytes = 0;

  std::atomic<bool> tables_stalled = false;

  // Brings room() and headroom() up to date, and returns the free bytes.
  std::uint64_t measure();

  Room room() const;
  Headroom headroom() const;

  // Writes or tables are waiting for space.
  bool stalled() const { return waiters_ > 0 || tables_stalled; }

  // Repeats `write` for as long as it throws NoRoom, but only between start() and stop().
  template <typename Write>
  void insist(Write write) {
    for (std::optional<Waiter> waiter;;) {
      try {
        return write();
      } catch (const NoRoom&) {
        if (!waiter) waiter.emplace(waiters_);
        if (!started_ || !pause(100ms)) throw;
      }
    }
  }

  void start() { started_ = true; }
  void stop();
  const std::atomic<bool>& stopped() const { return stopped_; }

  // Returns false, at once, on stop().
  bool pause(Duration duration);

 private:
  struct Waiter {
    explicit Waiter(std::atomic<int>& count) : count(count) { ++count; }
    ~Waiter() { --count; }
    std::atomic<int>& count;
  };

  std::uint64_t unfinished_table_bytes() const;

  std::filesystem::path directory_;
  std::atomic<std::uint64_t> growth_ = Headroom::kUnlimited;
  std::atomic<std::uint64_t> rewrite_ = Headroom::kUnlimited;
  std::atomic<bool> scarce_ = false;
  std::atomic<int> waiters_ = 0;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  std::condition_variable on_stop_;
};

}  // namespace gyre
