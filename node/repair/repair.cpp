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

constexpr std::uint64_t kLeastGarbageBytes = std::uint64_t{64} << 10U;
constexpr Duration kBetweenReclaims = 2s;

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
    reclaim_if_worthwhile();
    return true;
  });
}

void Repair::on_ring_adopted() {
  mender_.on_ring_adopted();
  survey_.on_ring_adopted();
  catch_up_.on_ring_adopted();
  auditor_.on_ring_adopted();
  forced_.on_ring_adopted();
}

void Repair::on_loss(const Loss& loss) {
  survey_.on_loss(loss.span);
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
                 [&](Summarize& summarize) { survey_.receive(caller, summarize); },
                 [&](Hint& hint) { catch_up_.receive(caller, std::move(hint)); },
                 [&](Purge& purge) { purger_.receive(caller, std::move(purge)); },
             },
             call.request);
}

// LevelDB drops garbage only as new writes push it to. Rewriting all the data once half is garbage
// costs no more than writing that garbage did.
void Repair::reclaim_if_worthwhile() {
  const Context& context = sync_.context;
  const auto purged = upkeep_.counts.purged_tombstones;
  if (purged_at_reclaim_ == purged || context.runtime.now() < next_reclaim_) return;
  const auto live = auditor_.live_bytes();
  if (!live) return;
  if (context.store.approximate_bytes() < 2 * (*live + hints_.bytes()) + kLeastGarbageBytes) return;
  purged_at_reclaim_ = purged;
  next_reclaim_ = Instant::max();
  context.store.reclaim(span_of_all_data(), [this](const DiskError& error) {
    Runtime& runtime = sync_.context.runtime;
    next_reclaim_ = runtime.now() + (error ? 1min : kBetweenReclaims);
    if (!error) return;
    purged_at_reclaim_.reset();
    runtime.log(Severity::warning, "cannot give back the space of deleted data yet: " + *error);
  });
}

}  // namespace gyre
