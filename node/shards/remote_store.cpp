#include "node/shards/remote_store.hpp"

#include <algorithm>
#include <utility>

namespace gyre {

RemoteStore::RemoteStore(Worker& worker, DirectStore& main, unsigned shards)
    : ShardStore(worker.runtime()),
      worker_(worker),
      main_(main),
      shards_(shards),
      condition_(take_condition()) {}

ShardStore::Sequence RemoteStore::write(const PartitionKey& /*partition*/, std::string_view key,
                                        const Record& record, Haste haste) {
  open_.edits.put(key, record);
  return written(key.size() + record.size(), haste);
}

ShardStore::Sequence RemoteStore::erase(const PartitionKey& /*partition*/, std::string_view key) {
  open_.edits.erase(key);
  return written(key.size(), Haste::prompt);
}

ShardStore::Sequence RemoteStore::raise_ceiling(std::uint64_t counter) {
  open_.ceiling = counter;
  return written(sizeof counter, Haste::prompt);
}

ShardStore::Sequence RemoteStore::written(std::size_t bytes, Haste haste) {
  open_.bytes += bytes;
  unsynced_bytes_ += bytes;
  if (writing_through_) {
    apply(open_);
  } else if (haste == Haste::prompt) {
    hurry();
  }
  return open_.number;
}

void RemoteStore::hurry() {
  if (std::exchange(closing_deferred_, true)) return;
  worker_.runtime().defer([this] {
    closing_deferred_ = false;
    close_batch();
  });
}

void RemoteStore::allow_split() {
  if (writing_through_) return main_.allow_split();
  if (open_.bytes > condition_.headroom.segment / 2) close_batch();
}

void RemoteStore::close_batch() {
  if (open_.bytes == 0) return;
  Batch batch = std::exchange(open_, {open_.number + 1});
  const std::lock_guard lock(mutex_);
  if (closed_.empty()) worker_.post_to_main([this] { collect(); });
  closed_.push_back(std::move(batch));
}

void RemoteStore::begin_writing_through() {
  close_batch();
  collect();
  writing_through_ = true;
}

void RemoteStore::end_writing_through() {
  writing_through_ = false;
  close_batch();
  collect();
}

void RemoteStore::collect() {
  std::unique_lock lock(mutex_);
  auto batches = std::exchange(closed_, {});
  lock.unlock();
  for (Batch& batch : batches) {
    main_.allow_split();
    apply(batch);
    main_.when_synced(last_applied_, [this, number = batch.number, bytes = batch.bytes] {
      worker_.post([this, number, bytes, condition = take_condition()] {
        condition_ = condition;
        on_synced(number, bytes);
      });
    });
  }
}

// The ceiling first, since no write that it covers may be stored without it.
void RemoteStore::apply(Batch& batch) {
  if (batch.ceiling != 0) last_applied_ = main_.raise_ceiling(std::exchange(batch.ceiling, 0));
  batch.edits.for_each([&](const Edit& edit) { last_applied_ = main_.apply(edit); });
  batch.edits.clear();
}

void RemoteStore::on_synced(Sequence number, std::size_t bytes) {
  synced_ = std::max(synced_, number);
  unsynced_bytes_ -= bytes;
  while (!waiters_.empty() && waiters_.begin()->first <= synced_) {
    waiters_.extract(waiters_.begin()).mapped()();
  }
}

void RemoteStore::when_synced(Sequence sequence, Task task) {
  if (is_synced(sequence)) return task();
  waiters_.emplace(sequence, std::move(task));
}

void RemoteStore::read(Lookup lookup, Callback<Lookup> done) {
  worker_.post_to_main([this, lookup = std::move(lookup), done = std::move(done)]() mutable {
    main_.read(std::move(lookup), [this, done = std::move(done)](Lookup found) mutable {
      worker_.post(
          [done = std::move(done), found = std::move(found)]() mutable { done(std::move(found)); });
    });
  });
}

RemoteStore::Condition RemoteStore::take_condition() const {
  return {main_.room(), main_.headroom(), main_.behind(), main_.congested()};
}

// Shards cannot see what the others have admitted, so each counts on its share alone.
Headroom RemoteStore::headroom() const {
  Headroom left = condition_.headroom;
  left.growth /= shards_;
  left.growth -= std::min<std::uint64_t>(left.growth, unsynced_bytes_);
  left.rewrite -= std::min<std::uint64_t>(left.rewrite, unsynced_bytes_);
  return left;
}

// The condition is a little old, so each shard also limits what it has under way itself.
bool RemoteStore::behind() const {
  return condition_.behind || unsynced_bytes_ > Store::kBehindBytes;
}

bool RemoteStore::congested() const {
  return condition_.congested || unsynced_bytes_ > Store::kCongestedBytes;
}

void RemoteStore::fail(const std::string& cause) {
  worker_.post_to_main([this, cause] { main_.fail(cause); });
}

}  // namespace gyre
