#include "node/replication/stragglers.hpp"

#include <algorithm>

namespace gyre {
namespace {

// A replica gets between one and two of these to answer.
constexpr Duration kAge = 250ms;

// One that is heard from gets this many more. It is only slow, and a hint would add to its load.
constexpr unsigned kMostReprieves = 16;

// Beyond this, a missed write is left for an audit to find.
constexpr std::size_t kMostBytes = std::size_t{64} << 20U;

}  // namespace

std::size_t Stragglers::bytes_for(const PartitionKey& partition,
                                  const std::vector<std::string>& rows) {
  std::size_t bytes = sizeof(Writes::value_type) + partition.head_key().size();
  for (const auto& row : rows)
    bytes += partition.head_key().size() + sizeof(std::string) + row.size();
  return bytes;
}

void Stragglers::expect(NodeId node, RequestId id, const PartitionKey& partition,
                        const std::vector<std::string>& rows) {
  const std::size_t bytes = bytes_for(partition, rows);
  if (bytes_ + bytes > kMostBytes) return;
  bytes_ += bytes;
  young_.try_emplace({id.serial, node.high, node.low}, Write{partition, rows, bytes});
  age_soon();
}

void Stragglers::acknowledge(NodeId node, RequestId id) {
  for (Writes* writes : {&young_, &old_}) {
    const auto found = writes->find(std::tuple(id.serial, node.high, node.low));
    if (found == writes->end()) continue;
    bytes_ -= found->second.bytes;
    return writes->erase(found);
  }
}

void Stragglers::age_soon() {
  if (std::exchange(aging_, true)) return;
  context_.runtime.after(kAge, [this] {
    aging_ = false;
    Writes missed = std::exchange(old_, std::exchange(young_, {}));
    // The table's order differs from run to run.
    std::vector<Writes::value_type*> in_order;
    in_order.reserve(missed.size());
    for (auto& entry : missed) in_order.push_back(&entry);
    std::sort(in_order.begin(), in_order.end(),
              [](const auto* a, const auto* b) { return a->first < b->first; });
    const Instant lately = context_.runtime.now() - kAge;
    for (auto* entry : in_order) {
      const NodeId node{std::get<1>(entry->first), std::get<2>(entry->first)};
      Write& write = entry->second;
      if (context_.messenger.last_heard(node) > lately && write.reprieves++ < kMostReprieves) {
        old_.insert(std::move(*entry));
        continue;
      }
      bytes_ -= write.bytes;
      for (const auto& row : write.rows) report(node, write.partition.row_key(row));
      report(node, std::string(write.partition.head_key()));
    }
    if (!old_.empty()) age_soon();
  });
}

}  // namespace gyre
