#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "node/runtime/backend.hpp"
#include "node/runtime/worker.hpp"
#include "node/shards/direct_store.hpp"
#include "node/shards/shard.hpp"
#include "node/wire/frame.hpp"

namespace gyre {

class Outpost;

// All of a node's shards, as its main thread uses them: one for each worker, or with no workers one
// on the main thread itself. Whatever touches a shard on a worker pauses that until the end of the
// turn, so the node's other parts are written as if there were one thread.
class Shards {
 public:
  // `host` and `backend` are called on the main thread.
  Shards(const Context& context, std::span<Worker* const> workers, std::size_t cache_bytes,
         const Notes& notes, ShardHost& host, Backend& backend);
  ~Shards();

  void start();

  // Null if there are workers.
  Shard* own() { return own_ ? &*own_ : nullptr; }

  // For the clients of that worker.
  Backend& backend_of(std::size_t worker);

  // Takes the rest of a frame, if it is all for one worker's shard.
  bool try_deliver(const Envelope& envelope, std::string_view messages);

  // For a message to a replica or a coordinator.
  void receive(const Peer& from, unsigned its_shards, Message& message);

  // Call in the same turn as any change to the node's Standing. No shard serves under the old one
  // afterwards, and all that they wrote under it is in the store.
  void share_standing();

  // Moves the main thread's ballot clock past all that any shard has promised.
  void observe_promises();

  // Whether data is moving between nodes.
  void set_moving(bool moving);

  // The shard with that partition, until the end of the turn.
  Shard& of(const PartitionKey& partition);
  std::vector<Shard*> hold_all();

  // As Partitions::visit. `run` may use the node's other parts.
  template <typename Run>
  void visit(const PartitionKey& key, Partitions::Need need, Run run) {
    of(key).partitions.visit(key, std::move(need), std::move(run), /*for_node=*/true);
  }

  void submit(PartitionKey partition, std::unique_ptr<Operation> operation, Instant submitted);

  // Bulk work takes stock of a span, and writes to its cold partitions only from within `run`.
  struct Stock {
    ScanPage page;
    // The page has every write so far to the partitions that are cold. Else some were written and
    // evicted during the scan.
    bool current = false;
  };
  void take_stock(const KeySpan& span, std::size_t budget, Callback<Stock> run);

  void uncache(const SpanSet& spans);
  void watch_writes(DirectStore::OnWrite on_write) { store_.watch_writes(std::move(on_write)); }

  const Pledges& pledges() const { return pledges_; }
  const SpanSet& doubts() const { return pledges_.doubts; }
  void doubt(const KeySpan& span);
  void trust(const KeySpan& span);

  // The effects of these last once the store's writes so far are synced.
  void raise_fence(const Ballot& ballot);
  void raise_purge_floor(const Ballot& ballot);
  void promise_for_purge(Partitions::Partition& partition, const Ballot& ballot);  // In a visit.

  // After a restart, it counts as promised, and this node's ballots are higher.
  void remember(const Ballot& ballot);

  // At least every ballot promised for a purge, also before this start.
  Ballot purge_promise() const { return std::max(last_purge_, pledges_.fence); }

  bool congested();

  // These may be a tenth of a second old. The first counts all that replicas have received, which
  // tells background work how busy clients are.
  std::uint64_t requests() const;
  std::size_t cache_bytes() const;

 private:
  Outpost& outpost_of(const PartitionKey& partition);
  void scan_stock(const KeySpan& span, std::size_t budget, Callback<Stock> run);
  void brief();

  Context context_;
  DirectStore store_;
  Pledges pledges_;
  Ballot last_purge_;
  bool moving_ = false;
  std::optional<Shard> own_;
  std::vector<std::unique_ptr<Outpost>> outposts_;
};

}  // namespace gyre
