#include "node/replication/coordinator.hpp"

#include <utility>

namespace gyre {
namespace {

// Running more at once adds no throughput, and delays replies until they look lost.
constexpr std::size_t kMostRunning = 2048;
constexpr std::size_t kMostRunningBytes = std::size_t{4} << 20U;

// Beyond this, operations are turned away.
constexpr std::size_t kMostQueuedBytes = std::size_t{1} << 30U;

bool is_bulk(const Operation& operation) {
  return operation.size() >= kBulkMessageBytes;
}

std::size_t cost_of(const Operation& operation) {
  constexpr std::size_t kBookkeepingBytes = 2048;
  return operation.size() + kBookkeepingBytes;
}

}  // namespace

Coordinator::Coordinator(const ThreadContext& context, ClusterTime cluster_time,
                         Stragglers::OnMissed on_missed)
    : context_(context),
      cluster_time_(std::move(cluster_time)),
      stragglers_(context, std::move(on_missed)),
      parking_(context.runtime, [this](std::unique_ptr<Operation> watch) {
        report({std::move(watch)});
        advance_soon();
      }) {}

void Coordinator::submit(PartitionKey partition, std::unique_ptr<Operation> operation,
                         Instant submitted) {
  queued_bytes_ += cost_of(*operation);
  if (is_bulk(*operation)) queued_bulk_bytes_ += operation->size();
  // Watches leave room for the writes that they wait for.
  if (queued_bytes_ > kMostQueuedBytes / 2 &&
      (queued_bytes_ > kMostQueuedBytes || operation->effect() == Effect::watches)) {
    report({std::move(operation), Outcome::not_applied,
            "this node is overloaded: its queue of commands is full"});
  } else {
    // A large one also gets time for the large ones that it waits behind.
    const auto bytes = is_bulk(*operation) ? queued_bulk_bytes_ : operation->size();
    slot_for(std::move(partition)).round.enqueue(std::move(operation), submitted, bytes);
  }
  advance_soon();
  sweep_soon();
}

Coordinator::Slot& Coordinator::slot_for(PartitionKey partition) {
  if (free_.empty()) {
    RoundHost& host = *this;
    slots_.push_back(std::make_unique<Slot>(context_, host, slots_.size()));
    free_.push_back(slots_.back().get());
  }
  // The index refers to the slot's own copy of the key.
  Slot& slot = *free_.back();
  slot.round.assign(std::move(partition));
  const auto [entry, is_new] = by_partition_.try_emplace(slot.round.partition().head_key(), &slot);
  if (!is_new) return *entry->second;
  free_.pop_back();
  slot.state = Slot::State::waiting;
  waiting_.push_back(&slot);
  return slot;
}

Coordinator::Slot* Coordinator::awaiting(RequestId id) {
  if (id.slot >= slots_.size() || !slots_[id.slot]->round.awaits(id)) return nullptr;
  return slots_[id.slot].get();
}

template <typename Answer>
void Coordinator::handle(NodeId from, Answer& answer) {
  if (Slot* slot = awaiting(answer.id)) {
    slot->round.receive(from, answer);
    settle(*slot);
  } else if constexpr (std::is_same_v<Answer, Accepted>) {
    stragglers_.acknowledge(from, answer.id);
  }
}

void Coordinator::handle(NodeId /*from*/, Changed& changed) {
  const auto found = by_partition_.find(changed.partition.head_key());
  if (found != by_partition_.end()) found->second->round.on_change();
  parking_.on_change(changed.partition);
}

void Coordinator::receive(NodeId from, ReplicaReply& reply) {
  std::visit([&](auto& held) { handle(from, held); }, reply);
  deliver_finished();
}

void Coordinator::report(Finished finished) {
  queued_bytes_ -= cost_of(*finished.operation);
  if (is_bulk(*finished.operation)) queued_bulk_bytes_ -= finished.operation->size();
  finished_.push_back(std::move(finished));
}

void Coordinator::regret_leisure() {
  constexpr Duration kRegret = 100ms;
  no_leisure_until_ = context_.runtime.lately() + kRegret;
}

void Coordinator::resume_after(Duration pause, RequestId id) {
  context_.runtime.after(pause, [this, id] {
    if (Slot* slot = awaiting(id)) slot->round.resume();
  });
}

// If the round has just ended its batch, what it has left goes to the back of the line.
void Coordinator::settle(Slot& slot) {
  if (slot.state != Slot::State::running || !slot.round.idle()) return;
  --running_;
  running_bytes_ -= slot.charged_bytes;
  if (slot.round.empty()) {
    free(slot);
  } else {
    slot.state = Slot::State::waiting;
    waiting_.push_back(&slot);
  }
  if (!waiting_.empty() || !waiting_bulk_.empty()) advance_soon();
}

void Coordinator::free(Slot& slot) {
  by_partition_.erase(slot.round.partition().head_key());
  slot.state = Slot::State::free;
  free_.push_back(&slot);
}

// Rounds start at the end of the turn, so that a pipeline's commands on one key share a batch.
void Coordinator::advance_soon() {
  if (std::exchange(advance_deferred_, true)) return;
  context_.runtime.defer([this] {
    advance_deferred_ = false;
    start_waiting();
    deliver_finished();
  });
}

void Coordinator::start_waiting() {
  while (running_ < kMostRunning) {
    const bool bulk = !waiting_bulk_.empty() && running_bytes_ < kMostRunningBytes;
    auto& line = bulk ? waiting_bulk_ : waiting_;
    if (line.empty()) return;
    Slot& slot = *line.front();
    line.pop_front();
    const auto bytes = slot.round.batch_bytes();
    if (slot.round.empty()) {
      free(slot);
    } else if (!bulk && bytes >= kBulkMessageBytes) {
      waiting_bulk_.push_back(&slot);
    } else {
      start(slot, bulk ? bytes : 0);
    }
  }
}

void Coordinator::start(Slot& slot, std::size_t charged_bytes) {
  slot.state = Slot::State::running;
  slot.charged_bytes = charged_bytes;
  ++running_;
  running_bytes_ += charged_bytes;
  slot.round.begin();
}

// Apart from the rounds' own steps, since finishing an operation may submit the next.
void Coordinator::deliver_finished() {
  in_delivery_.swap(finished_);
  for (auto& [operation, outcome, result] : in_delivery_) {
    operation->finish(outcome, std::move(result));
  }
  in_delivery_.clear();
}

// One timer for all rounds is much cheaper than one each.
void Coordinator::sweep_soon() {
  if (std::exchange(sweep_scheduled_, true)) return;
  context_.runtime.after(kRoundSweep, [this] {
    sweep_scheduled_ = false;
    const Instant now = context_.runtime.now();
    for (const auto& slot : slots_) {
      if (slot->state == Slot::State::free) continue;
      slot->round.sweep(now);
      settle(*slot);
    }
    deliver_finished();
    if (!by_partition_.empty()) return sweep_soon();
    if (slots_.size() > kMostRunning) {
      slots_.clear();
      free_.clear();
    }
  });
}

}  // namespace gyre
