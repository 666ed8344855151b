#include "node/repair/catch_up.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostJobs = 16;

// More in a step catches up faster, and delays the clients that meet it by longer.
constexpr std::size_t kStepKeys = 128;

constexpr unsigned kMostFailures = 4;

}  // namespace

void CatchUp::receive(const Caller& caller, Hint hint) {
  if (jobs_.size() >= kMostJobs || sync_.context.store.room() != Room::ample) {
    return sync_.exchange.answer(caller, Declined{});
  }
  jobs_.push_back({caller, std::move(hint.keys)});
  if (!std::exchange(working_, true)) next_step();
}

void CatchUp::on_ring_adopted() {
  scope_.reset();
  pulls_.clear();
  for (const auto& job : jobs_) sync_.exchange.answer(job.caller, Declined{});
  jobs_.clear();
  working_ = false;
}

// Keys that this node no longer holds, or is still being handed, need nothing from a hint.
void CatchUp::next_step() {
  working_ = !jobs_.empty();
  if (!working_) return;
  const Instant began = upkeep_.last_hint_traffic = sync_.context.runtime.now();
  Job& job = jobs_.front();
  std::map<std::vector<NodeId>, std::vector<std::string>> by_replicas;
  for (const auto end = std::min(job.keys.size(), job.taken + kStepKeys); job.taken < end;) {
    std::string& key = job.keys[job.taken++];
    const Zone* zone = sync_.zones.holding(key);
    if (zone == nullptr || !PartitionKey::of_record(key)) continue;
    auto replicas = zone->replicas;
    std::sort(replicas.begin(), replicas.end());
    by_replicas[std::move(replicas)].push_back(std::move(key));
  }
  const Join join(scope_.bind([this, began](bool succeeded) { end_step(began, succeeded); }));
  for (auto& [replicas, keys] : by_replicas) {
    join.begin();
    run(pulls_.emplace_back(sync_, SyncReason::repair, Selection::of(std::move(keys)), replicas),
        join);
  }
  join.end();
}

void CatchUp::run(Pull& pull, const Join& join) {
  pull.pull_page([this, &pull, join](const KeySpan&) {
    if (!pull.finished() && pull.failures_in_a_row() < kMostFailures) return run(pull, join);
    upkeep_.counts.repaired_records += pull.changed_records();
    join.end(pull.finished());
  });
}

void CatchUp::end_step(Instant began, bool succeeded) {
  pulls_.clear();
  const Job& job = jobs_.front();
  if (!succeeded || job.taken == job.keys.size()) {
    sync_.exchange.answer(job.caller, succeeded ? SyncReply(Done{}) : Declined{});
    jobs_.pop_front();
  }
  upkeep_.pacer.rest(began, Pacer::Urgency::needed, scope_.bind([this] { next_step(); }));
}

}  // namespace gyre
