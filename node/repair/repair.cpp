#include "node/repair/repair.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "ring/support/overloaded.hpp"

namespace gyre {
namespace {

constexpr Duration kTick = 200ms;

// With less, commands that are retried for mere contention could end in doubt.
constexpr Duration kLeastGrace = 1s;

}  // namespace

Repair::Repair(Sync& sync, const RepairHost& host, Duration tombstone_grace,
               std::size_t most_hint_bytes)
    : sync_(sync),
      upkeep_{sync, host, std::max(tombstone_grace, kLeastGrace)},
      hints_(upkeep_, most_hint_bytes) {}

void Repair::start() {
  repeat(sync_.context.runtime, kTick, [this] {
    hints_.tick();
    auditor_.tick();
    reclaimer_.tick(auditor_.live_bytes(), hints_.bytes(), survey_.written_bytes());
    return true;
  });
}

void Repair::on_ring_adopted() {
  mender_.on_ring_adopted();
  const auto earlier = std::exchange(topology_, upkeep_.sync.context.standing.topology);
  const bool same_replicas = earlier && earlier->ring().members == topology_->ring().members &&
                             earlier->ring().placements == topology_->ring().placements &&
                             earlier->epoch() + 1 == topology_->epoch();
  survey_.on_ring_adopted(same_replicas);
  catch_up_.on_ring_adopted();
  auditor_.on_ring_adopted();
  forced_.on_ring_adopted();
}

void Repair::on_loss(const Loss& loss) {
  survey_.on_loss(loss.span);
  hints_.on_loss(loss.span);
  mender_.on_loss(loss);
}

std::size_t Repair::accept_loss() {
  const auto spans = mender_.accept_loss();
  if (spans > 0) {
    sync_.context.runtime.log(
        Severity::warning,
        fmt::format("serving what is left of {} damaged spans, as asked", spans));
  }
  return spans;
}

void Repair::receive(NodeId from, SyncMessage& message) {
  if (auto* answer = std::get_if<SyncAnswer>(&message))
    return sync_.exchange.receive(from, *answer);
  auto& call = std::get<SyncCall>(message);
  const Caller caller{from, call.id};
  if (!sync_.context.standing.topology || call.epoch != sync_.context.standing.epoch()) {
    return sync_.exchange.answer(caller, Declined{});
  }
  if (!std::holds_alternative<Hint>(call.request)) auditor_.note_question(from);
  std::visit(Overloaded{
                 [&](Fetch& fetch) { source_.receive(caller, std::move(fetch)); },
                 [&](Measure) { measurer_.receive(caller); },
                 [&](Summarize& summarize) { survey_.receive(caller, summarize); },
                 [&](Hint& hint) { catch_up_.receive(caller, std::move(hint)); },
                 [&](Purge& purge) { purger_.receive(caller, std::move(purge)); },
                 [](ListKeys&) {},  // A client's work, which the node passes elsewhere.
             },
             call.request);
}

}  // namespace gyre
