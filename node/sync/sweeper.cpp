#include "node/sync/sweeper.hpp"

#include <algorithm>
#include <utility>

#include "node/runtime/join.hpp"
#include "node/sync/records.hpp"
#include "storage/first_key.hpp"

namespace gyre {
namespace {

constexpr std::size_t kPageBytes = std::size_t{256} << 10U;

}  // namespace

Sweeper::Sweeper(Sync& sync, std::vector<KeySpan> spans, Callback<const KeySpan&> done, Pace pace)
    : sync_(sync), spans_(std::move(spans)), done_(std::move(done)), pace_(std::move(pace)) {
  if (!pace_) pace_ = [](std::size_t, Callback<std::size_t> go) { go(kPageBytes); };
  std::reverse(spans_.begin(), spans_.end());
  sync_.context.runtime.defer(scope_.bind(
      [this] { sync_.context.store.when_all_synced(scope_.bind([this] { seek(); })); }));
}

// Most spans are empty, and one look passes all those before the next record.
void Sweeper::seek() {
  if (spans_.empty()) return finish();
  find_first_key(sync_.context.store, {spans_.back().begin, spans_.front().end},
                 scope_.bind([this](const std::optional<std::string>& next) {
                   while (!spans_.empty() && (!next || spans_.back().end <= *next))
                     spans_.pop_back();
                   if (spans_.empty() || !spans_.back().contains(*next)) return seek();
                   scan();
                 }));
}

void Sweeper::scan() {
  if (spans_.back().empty()) {
    spans_.pop_back();
    return seek();
  }
  pace_(std::exchange(unpaced_bytes_, 0), scope_.bind([this](std::size_t page_bytes) {
    sync_.shards.take_stock(spans_.back(), page_bytes, scope_.bind([this](Shards::Stock stock) {
      erase(std::move(stock.page));
    }));
  }));
}

void Sweeper::erase(ScanPage page) {
  spans_.back().begin = page.end;
  if (!page.entries.empty()) {
    if (erased_.empty()) erased_.begin = page.entries.front().key;
    erased_.end = page.end;
  }
  for (const auto& [key, value] : page.entries) unpaced_bytes_ += key.size() + value.size();
  const Join join(scope_.bind(
      [this](bool) { sync_.context.store.when_all_synced(scope_.bind([this] { scan(); })); }));
  for (auto& group : by_partition(std::move(page.entries))) {
    Partitions& partitions = sync_.shards.of(group.partition).partitions;
    if (partitions.is_cold(group.partition)) {
      for (const auto& row : group.rows) partitions.erase_cold(group.partition, row.key);
      if (group.head) partitions.erase_cold(group.partition, group.head->key);
      continue;
    }
    join.begin();
    const PartitionKey key = group.partition;
    sync_.shards.visit(key, {},
                       scope_.bind([&partitions, join, group = std::move(group)](
                                       Partitions::Partition& partition, const auto&) {
                         for (const auto& row : group.rows) partitions.erase(partition, row.key);
                         if (group.head) partitions.erase(partition, group.head->key);
                         join.end();
                       }));
  }
  sync_.context.runtime.defer([join] { join.end(); });
}

void Sweeper::finish() {
  const KeySpan erased = erased_;
  std::exchange(done_, nullptr)(erased);
}

}  // namespace gyre
