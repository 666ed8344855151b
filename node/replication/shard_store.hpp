#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "node/wire/messenger.hpp"
#include "storage/store.hpp"

namespace gyre {

// The node's store as one shard sees it, on the shard's thread. Methods promise what Store's do,
// for this shard's writes. Its sequences mean nothing to another.
class ShardStore {
 public:
  using Sequence = Store::Sequence;

  explicit ShardStore(Runtime& runtime) : runtime_(runtime) {}
  virtual ~ShardStore() = default;
  ShardStore(const ShardStore&) = delete;
  ShardStore& operator=(const ShardStore&) = delete;

  // A write at leisure waits a moment to share another's fsync.
  Sequence put(const PartitionKey& partition, std::string_view key, const Record& record,
               Haste haste = Haste::prompt);
  virtual Sequence erase(const PartitionKey& partition, std::string_view key) = 0;

  // The stored ceiling never falls.
  virtual Sequence raise_ceiling(std::uint64_t counter) = 0;
  virtual void allow_split() = 0;

  virtual bool is_synced(Sequence sequence) const = 0;
  virtual Sequence last_synced() const = 0;

  // Ends the wait of writes at leisure, if any are in that group.
  void hasten(Sequence sequence) {
    if (sequence == last_at_leisure_ && !is_synced(sequence)) hurry();
  }
  virtual void when_synced(Sequence sequence, Task task) = 0;

  virtual void read(Lookup lookup, Callback<Lookup> done) = 0;

  virtual Room room() const = 0;
  virtual Headroom headroom() const = 0;  // This shard's share.
  virtual bool behind() const = 0;
  virtual bool congested() const = 0;
  virtual void fail(const std::string& cause) = 0;

 private:
  virtual Sequence write(const PartitionKey& partition, std::string_view key, const Record& record,
                         Haste haste) = 0;
  virtual void hurry() = 0;

  void end_leisure_soon();

  Runtime& runtime_;
  Sequence last_at_leisure_ = 0;
  bool timing_leisure_ = false;
};

}  // namespace gyre
