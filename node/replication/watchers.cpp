#include "node/replication/watchers.hpp"

#include <utility>

#include "node/runtime/operation.hpp"

namespace gyre {
namespace {

// Further ones get no news, and look again when their watches end.
constexpr std::size_t kMostWatchers = 100'000;

}  // namespace

void Watchers::add(const PartitionKey& partition, NodeId node, RequestId id) {
  if (count_ >= kMostWatchers) return;
  const Watch watch{id, context_.runtime.lately() + 2 * kLongestWatch};
  if (by_partition_[std::string(partition.head_key())].insert_or_assign(node, watch).second) {
    ++count_;
  }
  if (std::exchange(forgetting_, true)) return;
  repeat(context_.runtime, kLongestWatch, [this] {
    forget_old();
    return forgetting_ = count_ > 0;
  });
}

void Watchers::tell(const PartitionKey& partition) {
  const auto found = by_partition_.find(partition.head_key());
  if (found == by_partition_.end()) return;
  for (const auto& [node, watch] : found->second) {
    context_.messenger.send(node, ReplicaReply(Changed{watch.id, partition}));
  }
  count_ -= found->second.size();
  by_partition_.erase(found);
}

void Watchers::forget_old() {
  const auto is_old = [now = context_.runtime.now()](const auto& entry) {
    return entry.second.until <= now;
  };
  for (auto& [key, watches] : by_partition_) count_ -= std::erase_if(watches, is_old);
  std::erase_if(by_partition_, [](const auto& entry) { return entry.second.empty(); });
}

}  // namespace gyre
