#include "node/repair/purger.hpp"

#include <algorithm>
#include <utility>

#include "node/replication/head.hpp"
#include "node/runtime/join.hpp"

namespace gyre {

void Purger::receive(const Caller& caller, Purge purge) {
  Store& store = sync_.context.store;
  if (store.room() == Room::none || sync_.shards.congested()) {
    return sync_.exchange.answer(caller, Declined{});
  }
  const Join join([this, &store, caller](bool) {
    store.when_all_synced([this, caller] { sync_.exchange.answer(caller, Done{}); });
  });
  for (auto& tombstones : by_partition(std::move(purge.tombstones))) {
    join.begin();
    const PartitionKey key = tombstones.partition;
    Partitions::Need need{.head = true, .rows = tombstones.row_names()};
    sync_.shards.visit(key, std::move(need),
                       [this, join, ballot = purge.ballot, tombstones = std::move(tombstones)](
                           Partitions::Partition& partition, const Partitions::Rows& rows) {
                         erase(partition, rows, tombstones, ballot);
                         join.end();
                       });
  }
  join.end();
}

void Purger::erase(Partitions::Partition& partition, const Partitions::Rows& rows,
                   const PartitionItems<KeyedRecord>& tombstones, const Ballot& ballot) {
  const PartitionKey& key = partition.key();
  Shard& shard = sync_.shards.of(key);
  const Zone* zone = sync_.zones.holding(key.head_key());
  const auto head = decode_head(partition.head());
  if (ballot.epoch != sync_.context.standing.epoch() || zone == nullptr || zone->moving() ||
      !shard.replica.serves(key) || !head) {
    return;
  }
  const auto erase_record = [&](std::string_view record_key) {
    sync_.shards.promise_for_purge(partition, ballot);
    for (auto& purged : sync_.purged_under_pulls) purged.emplace(key.head_key());
    shard.partitions.erase(partition, record_key);
    ++upkeep_.counts.purged_tombstones;
  };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [row_key, row] = tombstones.rows[i];
    if (rows[i].version == row.version && !rows[i].body &&
        head->change(key.row_name(row_key)) == nullptr) {
      erase_record(row_key);
    }
  }
  if (tombstones.head && tombstones.head->record.version == partition.head().version &&
      !head->value && head->changes.empty()) {
    sync_.shards.raise_purge_floor(std::max(head->changed(), head->forgot));
    erase_record(key.head_key());
  }
}

}  // namespace gyre
