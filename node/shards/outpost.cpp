#include "node/shards/outpost.hpp"

#include <algorithm>
#include <utility>

#include "node/runtime/relayed_operation.hpp"
#include "node/wire/frame.hpp"

namespace gyre {
namespace {

// Beyond this, frames are dropped, as a link would. The last one admitted may be of any size.
constexpr std::size_t kMostUndeliveredBytes = std::size_t{64} << 20U;
constexpr std::size_t kBytesPerDelivery = 256;

void finish(Finished& finished) {
  finished.operation->finish(finished.outcome, std::move(finished.result));
}

Standing copy_for_worker(const Standing& main, Runtime& runtime, unsigned index) {
  Standing standing(runtime);
  standing.id = main.id;
  standing.boot = main.boot;
  standing.address = main.address;
  standing.shards = main.shards;
  standing.shard = index;
  return standing;
}

}  // namespace

// An operation from another thread, where it goes back to finish.
class Outpost::Guest final : public RelayedOperation {
 public:
  Guest(std::unique_ptr<Operation> inner, Courier<Finished>& way_home)
      : RelayedOperation(std::move(inner)), way_home_(way_home) {}

  void finish(Outcome outcome, std::string result) override {
    way_home_.send({std::move(inner_), outcome, std::move(result)});
  }

 private:
  Courier<Finished>& way_home_;
};

Outpost::Outpost(const Base& base, Worker& worker, unsigned index, const ShardSettings& settings)
    : base_(base),
      worker_(worker),
      standing_(copy_for_worker(base.context.standing, worker.runtime(), index)),
      messenger_(worker.runtime(), worker.network(), standing_,
                 [this](Message& message) { shard_.receive(standing_.id, message); }),
      store_(worker, base.store, standing_.shards),
      shard_({worker.runtime(), standing_, messenger_}, store_, base.pledges, settings, *this),
      misses_(worker.runtime(), way_to_main(), [this](Missed& missed) {
        base_.host.on_missed(missed.node, std::move(missed.record_key));
      }) {}

void Outpost::link(const std::vector<std::unique_ptr<Outpost>>& all) {
  for (const auto& other : all) {
    const auto post = [&worker = other->worker_](Task task) { worker.post(std::move(task)); };
    errands_.emplace_back(
        worker_.runtime(), post, [&owner = *other, home = standing_.shard](Errand& errand) {
          owner.shard_.submit(
              errand.db, errand.partition,
              std::make_unique<Guest>(std::move(errand.operation), owner.returns_[home]));
        });
    returns_.emplace_back(worker_.runtime(), post, finish);
  }
  returns_.emplace_back(worker_.runtime(), way_to_main(), finish);
}

Callback<Task> Outpost::way_to_main() {
  return [this](Task task) { worker_.post_to_main(std::move(task)); };
}

template <typename Result>
Callback<Result> Outpost::way_back(Callback<Result> done) {
  return [this, done = std::move(done)](Result result) mutable {
    worker_.post([done = std::move(done), result = std::move(result)]() mutable {
      done(std::move(result));
    });
  };
}

void Outpost::prepare_to_hold() {
  if (!std::exchange(pause_requested_, true)) worker_.request_pause();
}

Shard& Outpost::hold() {
  if (held_) return shard_;
  prepare_to_hold();
  worker_.await_pause();
  held_ = true;
  store_.begin_writing_through();
  match_clocks();
  base_.context.runtime.defer([this] {
    match_clocks();
    store_.end_writing_through();
    held_ = pause_requested_ = false;
    worker_.resume();
  });
  return shard_;
}

void Outpost::match_clocks() {
  base_.context.standing.observe(standing_.counter());
  standing_.observe(base_.context.standing.counter());
}

void Outpost::adopt_standing() {
  hold();
  const Standing& main = base_.context.standing;
  standing_.cluster = main.cluster;
  standing_.topology = main.topology;
  standing_.number = main.number;
  standing_.gains_wiped = main.gains_wiped;
  slots_ = base_.backend.whole_node()->slots();
  // So that it can reach new members. A briefing that is on its way may have older tidings.
  worker_.post([this, tidings = base_.context.messenger.tidings_since(tidings_revision_)] {
    for (const auto& peer : tidings) messenger_.learn(peer);
  });
}

void Outpost::brief(bool moving) {
  if (std::exchange(awaiting_report_, true)) return;
  const Context& main = base_.context;
  Briefing briefing{main.runtime.lately(), base_.host.cluster_time(), base_.host.obstacle(),
                    base_.host.expelled()};
  worker_.post([this, moving, briefing = std::move(briefing), counter = main.standing.counter(),
                tidings = main.messenger.tidings_since(tidings_revision_),
                slots = base_.backend.whole_node()->slots(),
                condition = store_.take_condition()]() mutable {
    briefing_ = std::move(briefing);
    if (slots && slots->epoch == standing_.epoch()) slots_ = std::move(slots);
    standing_.observe(counter);
    for (const auto& peer : tidings) messenger_.learn(peer);
    store_.set_condition(condition);
    shard_.gauge.set_moving(moving);
    const Report report{shard_.replica.requests(), shard_.partitions.bytes(), standing_.counter(),
                        standing_.strain()};
    worker_.post_to_main([this, report] {
      awaiting_report_ = false;
      report_ = report;
      base_.context.standing.observe(report.counter);
    });
  });
}

void Outpost::deliver(const Peer& from, unsigned its_shards, std::string_view messages) {
  if (undelivered_bytes_ > kMostUndeliveredBytes) return;
  undelivered_bytes_ += kBytesPerDelivery + messages.size();
  worker_.post([this, from, its_shards, counter = base_.context.standing.counter(),
                messages = std::string(messages)] {
    standing_.observe(counter);
    messenger_.heard_from(from.id, from.address, its_shards);
    receive(from.id, messages);
    undelivered_bytes_ -= kBytesPerDelivery + messages.size();
  });
}

void Outpost::receive(NodeId from, std::string_view messages) {
  while (!messages.empty()) {
    auto message = take_message(messages);
    if (!message || shard_of(*message, standing_.shards) != standing_.shard) return;
    shard_.receive(from, *message);
  }
}

void Outpost::submit_for_node(PartitionKey partition, std::unique_ptr<Operation> operation,
                              Instant submitted) {
  operation->leave_thread();
  worker_.post([this, partition = std::move(partition), operation = std::move(operation),
                submitted]() mutable {
    shard_.coordinator.submit(std::move(partition),
                              std::make_unique<Guest>(std::move(operation), returns_.back()),
                              submitted);
  });
}

void Outpost::submit(std::uint32_t db, std::string_view partition,
                     std::unique_ptr<Operation> operation) {
  const unsigned owner = shard_of(token_of(partition), standing_.shards);
  if (owner == standing_.shard) return shard_.submit(db, partition, std::move(operation));
  operation->leave_thread();
  errands_[owner].send({db, std::string(partition), std::move(operation)});
}

void Outpost::administer(const std::vector<std::string>& words, Callback<AdminReply> done) {
  worker_.post_to_main([this, words, done = std::move(done)]() mutable {
    base_.backend.administer(words, way_back<AdminReply>(std::move(done)));
  });
}

void Outpost::run(Job job, Callback<std::string> done) {
  worker_.post_to_main([this, job = std::move(job), done = std::move(done)]() mutable {
    base_.backend.whole_node()->run(std::move(job), way_back<std::string>(std::move(done)));
  });
}

// Between briefings the cluster's time runs at almost the pace of the local clock.
std::optional<WallTime> Outpost::cluster_time() const {
  if (!briefing_.cluster_time) return std::nullopt;
  return *briefing_.cluster_time + (worker_.runtime().lately() - briefing_.made);
}

void Outpost::on_missed(NodeId node, std::string record_key) {
  misses_.send({node, std::move(record_key)});
}

void Outpost::run_for_node(Task task) {
  if (held_) return task();
  worker_.post_to_main([this, task = std::move(task)]() mutable {
    hold();
    task();
  });
}

}  // namespace gyre
