#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "node/replication/parking.hpp"
#include "node/replication/round.hpp"

namespace gyre {

// Runs a shard's operations: one round at a time for each partition, and a bounded number of
// rounds in all. The node must be or have been a member.
class Coordinator final : private RoundHost {
 public:
  using ClusterTime = absl::AnyInvocable<WallTime() const>;

  Coordinator(const ThreadContext& context, ClusterTime cluster_time,
              Stragglers::OnMissed on_missed);

  // The operation's deadline counts from `submitted`.
  void submit(PartitionKey partition, std::unique_ptr<Operation> operation, Instant submitted);

  void receive(NodeId from, ReplicaReply& reply);

 private:
  struct KeyHash {
    std::size_t operator()(std::string_view key) const {
      return absl::Hash<absl::string_view>()({key.data(), key.size()});
    }
  };

  struct Slot {
    Slot(const ThreadContext& context, RoundHost& host, std::uint32_t index)
        : round(context, host, index), index(index) {}

    Round round;
    std::uint32_t index;
    enum class State : std::uint8_t { free, waiting, running } state = State::free;
    std::size_t charged_bytes = 0;
  };

  WallTime cluster_time() const override { return cluster_time_(); }
  Stragglers& stragglers() override { return stragglers_; }
  void report(Finished finished) override;
  void park(const PartitionKey& partition, std::unique_ptr<Operation> watch) override {
    parking_.park(partition, std::move(watch));
  }
  bool allows_leisure() const override { return context_.runtime.lately() >= no_leisure_until_; }
  void regret_leisure() override;
  void resume_after(Duration pause, RequestId id) override;

  Slot& slot_for(PartitionKey partition);
  Slot* awaiting(RequestId id);
  template <typename Answer>
  void handle(NodeId from, Answer& answer);
  void handle(NodeId from, Changed& changed);
  void settle(Slot& slot);
  void free(Slot& slot);
  void advance_soon();
  void start_waiting();
  void start(Slot& slot, std::size_t charged_bytes);
  void deliver_finished();
  void sweep_soon();

  ThreadContext context_;
  ClusterTime cluster_time_;
  Stragglers stragglers_;
  Parking parking_;
  std::vector<std::unique_ptr<Slot>> slots_;
  std::vector<Slot*> free_;
  absl::flat_hash_map<std::string_view, Slot*, KeyHash> by_partition_;
  std::deque<Slot*> waiting_;
  std::deque<Slot*> waiting_bulk_;  // These wait for bytes too, and small rounds pass them.
  std::vector<Finished> finished_;
  std::vector<Finished> in_delivery_;
  std::size_t running_ = 0;
  std::size_t running_bytes_ = 0;
  std::size_t queued_bytes_ = 0;
  std::size_t queued_bulk_bytes_ = 0;
  Instant no_leisure_until_ = Instant::min();
  bool advance_deferred_ = false;
  bool sweep_scheduled_ = false;
};

}  // namespace gyre
