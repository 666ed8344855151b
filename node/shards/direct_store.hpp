#pragma once

#include <algorithm>
#include <utility>

#include "node/replication/shard_store.hpp"
#include "storage/notes.hpp"

namespace gyre {

// Where every shard's writes enter the node's store. Main thread only.
class DirectStore final : public ShardStore {
 public:
  // Hears of a record's partition, key and size.
  using OnWrite = Callback<const PartitionKey&, std::string_view, std::size_t>;

  DirectStore(Runtime& runtime, Store& store) : ShardStore(runtime), store_(store) {}

  // `on_write` hears of every record written or erased from now on.
  void watch_writes(OnWrite on_write) { on_write_ = std::move(on_write); }

  // For an edit that was made on another thread.
  Sequence apply(const Edit& edit) {
    const auto partition = PartitionKey::of_record(edit.key).value();
    if (!edit.value) return erase(partition, edit.key);
    on_write_(partition, edit.key, edit.value->size() - kRecordHeaderBytes);
    return store_.put(edit.key, *edit.value);
  }

  Sequence erase(const PartitionKey& partition, std::string_view key) override {
    on_write_(partition, key, 0);
    return store_.erase(key);
  }

  Sequence raise_ceiling(std::uint64_t counter) override {
    ceiling_ = std::max(ceiling_, counter);
    return save(store_, PromiseCeiling{ceiling_});
  }

  void allow_split() override { store_.allow_split(); }
  bool is_synced(Sequence sequence) const override { return store_.is_synced(sequence); }
  Sequence last_synced() const override { return store_.last_synced(); }
  void when_synced(Sequence sequence, Task task) override {
    store_.when_synced(sequence, std::move(task));
  }
  void read(Lookup lookup, Callback<Lookup> done) override {
    store_.read(std::move(lookup), std::move(done));
  }
  Room room() const override { return store_.room(); }
  Headroom headroom() const override { return store_.headroom(); }
  bool behind() const override { return store_.behind(); }
  bool congested() const override { return store_.congested(); }
  void fail(const std::string& cause) override { store_.fail(cause); }

 private:
  Sequence write(const PartitionKey& partition, std::string_view key, const Record& record,
                 Haste haste) override {
    on_write_(partition, key, record.size());
    return haste == Haste::prompt ? store_.put(key, record) : store_.put_lazily(key, record);
  }
  void hurry() override { store_.hurry(); }

  Store& store_;
  OnWrite on_write_ = [](auto&&...) {};
  std::uint64_t ceiling_ = 0;  // A shard only ever asks for one above that stored at the start.
};

}  // namespace gyre
