#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "node/runtime/worker.hpp"
#include "node/shards/direct_store.hpp"

namespace gyre {

// The store for a shard on a worker. It gathers a turn's writes into a batch, which the main thread
// adds to its next group commit.
class RemoteStore final : public ShardStore {
 public:
  // How the store fared at some recent time.
  struct Condition {
    Room room = Room::ample;
    Headroom headroom;
    bool behind = false;
    bool congested = false;
  };

  RemoteStore(Worker& worker, DirectStore& main, unsigned shards);

  // On the main thread, with the worker paused. The store gets all that was written before the
  // first, and until the second it gets each write at once. So whatever the main thread then writes
  // or waits for comes after them.
  void begin_writing_through();
  void end_writing_through();

  Condition take_condition() const;  // On the main thread.
  void set_condition(const Condition& condition) { condition_ = condition; }

  Sequence erase(const PartitionKey& partition, std::string_view key) override;
  Sequence raise_ceiling(std::uint64_t counter) override;
  void allow_split() override;
  bool is_synced(Sequence sequence) const override { return sequence <= synced_; }
  Sequence last_synced() const override { return synced_; }
  void when_synced(Sequence sequence, Task task) override;
  void read(Lookup lookup, Callback<Lookup> done) override;
  Room room() const override { return condition_.room; }
  Headroom headroom() const override;
  bool behind() const override;
  bool congested() const override;
  void fail(const std::string& cause) override;

 private:
  struct Batch {
    Sequence number = 1;
    Group edits;
    std::uint64_t ceiling = 0;
    std::size_t bytes = 0;  // Including edits that were written through.
  };

  Sequence write(const PartitionKey& partition, std::string_view key, const Record& record,
                 Haste haste) override;
  void hurry() override;
  Sequence written(std::size_t bytes, Haste haste);
  void close_batch();
  void on_synced(Sequence number, std::size_t bytes);

  // On the main thread.
  void collect();
  void apply(Batch& batch);

  Worker& worker_;
  DirectStore& main_;
  unsigned shards_;

  Batch open_;
  Sequence synced_ = 0;
  std::size_t unsynced_bytes_ = 0;
  std::multimap<Sequence, Task> waiters_;
  Condition condition_;
  bool closing_deferred_ = false;
  bool writing_through_ = false;

  std::mutex mutex_;
  std::vector<Batch> closed_;  // Guarded by it.

  Sequence last_applied_ = 0;  // The main thread's, in the store's own numbers.
};

}  // namespace gyre
