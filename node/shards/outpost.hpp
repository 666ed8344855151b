#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "node/runtime/backend.hpp"
#include "node/runtime/whole_node.hpp"
#include "node/shards/courier.hpp"
#include "node/shards/remote_store.hpp"
#include "node/shards/shard.hpp"

namespace gyre {

// A shard on a worker, with its own copy of all that commands need: the ring, the ballot clock, the
// cluster's time and the peers' addresses. It is also the Backend of that worker's clients, and
// passes their commands to the outpost that has the partition.
//
// The main thread briefs it ten times a second. To change what must be the same everywhere, or to
// work on its partitions, the main thread holds it: the worker pauses until the end of that turn.
class Outpost final : public Backend, private ShardHost, private WholeNode {
 public:
  // The main thread's parts.
  struct Base {
    Context context;
    DirectStore& store;
    const Pledges& pledges;
    ShardHost& host;
    Backend& backend;
  };

  // What it last told the main thread.
  struct Report {
    std::uint64_t requests = 0;
    std::size_t cache_bytes = 0;
    std::uint64_t counter = 0;
    Strain strain;
  };

  Outpost(const Base& base, Worker& worker, unsigned index, const ShardSettings& settings);

  // On the main thread.

  // Call once, before anything else. `all` includes this one, at its index.
  void link(const std::vector<std::unique_ptr<Outpost>>& all);

  void prepare_to_hold();  // Lets several workers come to their pauses side by side.
  Shard& hold();
  void match_clocks();  // While it is held.
  void adopt_standing();
  void brief(bool moving);
  const Report& report() const { return report_; }

  // Drops the messages if too many are waiting.
  void deliver(const Peer& from, unsigned its_shards, std::string_view messages);

  // It finishes on the main thread.
  void submit_for_node(PartitionKey partition, std::unique_ptr<Operation> operation,
                       Instant submitted);

  // On the worker.
  Instant now() const override { return worker_.runtime().now(); }
  bool has_keyspace(std::uint32_t db) const override { return standing_.has_keyspace(db); }
  void submit(std::uint32_t db, std::string_view partition,
              std::unique_ptr<Operation> operation) override;
  void administer(const std::vector<std::string>& words, Callback<AdminReply> done) override;
  WholeNode* whole_node() override { return this; }

 private:
  class Guest;

  struct Errand {
    std::uint32_t db;
    std::string partition;
    std::unique_ptr<Operation> operation;
  };

  struct Missed {
    NodeId node;
    std::string record_key;
  };

  struct Briefing {
    Instant made;
    std::optional<WallTime> cluster_time;
    std::optional<std::string> obstacle = "this node is still starting";
    bool expelled = false;
  };

  std::optional<WallTime> cluster_time() const override;
  std::optional<std::string> obstacle() const override { return briefing_.obstacle; }
  bool expelled() const override { return briefing_.expelled; }
  void on_missed(NodeId node, std::string record_key) override;
  void run_for_node(Task task) override;

  std::shared_ptr<const SlotMap> slots() override { return slots_; }
  void run(Job job, Callback<std::string> done) override;

  Callback<Task> way_to_main();
  template <typename Result>
  Callback<Result> way_back(Callback<Result> done);
  void receive(NodeId from, std::string_view messages);

  Base base_;
  Worker& worker_;

  // The worker's.
  Standing standing_;
  Messenger messenger_;
  RemoteStore store_;
  Shard shard_;
  Briefing briefing_;
  std::shared_ptr<const SlotMap> slots_;
  std::deque<Courier<Errand>> errands_;    // To each outpost.
  std::deque<Courier<Finished>> returns_;  // To each outpost, and then to the main thread.
  Courier<Missed> misses_;

  // The main thread's. The worker may read the first, which changes only while it is paused.
  bool held_ = false;
  bool pause_requested_ = false;
  bool awaiting_report_ = false;
  std::uint64_t tidings_revision_ = 0;
  Report report_;

  std::atomic<std::size_t> undelivered_bytes_ = 0;
};

}  // namespace gyre
