#include "node/replication/shard_store.hpp"

#include <utility>

namespace gyre {

ShardStore::Sequence ShardStore::put(const PartitionKey& partition, std::string_view key,
                                     const Record& record, Haste haste) {
  const Sequence sequence = write(partition, key, record, haste);
  if (haste == Haste::leisurely) {
    last_at_leisure_ = sequence;
    end_leisure_soon();
  }
  return sequence;
}

void ShardStore::end_leisure_soon() {
  if (std::exchange(timing_leisure_, true)) return;
  runtime_.after(kLeisure, [this, oldest = last_at_leisure_] {
    timing_leisure_ = false;
    if (!is_synced(oldest)) return hurry();
    if (!is_synced(last_at_leisure_)) end_leisure_soon();
  });
}

}  // namespace gyre
