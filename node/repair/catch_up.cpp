#include "node/repair/catch_up.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostJobs = 16;

// The pace while clients are busy. A quicker one takes more of the processor from them.
constexpr Duration kTimePerKey = 80us;

// A step takes as many keys as keep up that pace. So it is small, and delays the clients that meet
// it little, unless the network or the disks make every step long.
constexpr std::int64_t kLeastStepKeys = 48;
constexpr std::int64_t kMostStepKeys = 768;

constexpr unsigned kMostFailures = 4;

}  // namespace

void CatchUp::receive(const Caller& caller, Hint hint) {
  if (jobs_.size() >= kMostJobs ||
      sync_.context.store.room() >= (hint.deletions ? Room::none : Room::low)) {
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
  const auto step_keys =
      static_cast<std::size_t>(upkeep_.pacer.load() > 0 ? std::clamp(2 * usual_step_ / kTimePerKey,
                                                                     kLeastStepKeys, kMostStepKeys)
                                                        : kMostStepKeys);
  const auto count = std::min(job.keys.size() - job.taken, step_keys);
  for (const auto end = job.taken + count; job.taken < end;) {
    std::string& key = job.keys[job.taken++];
    const Zone* zone = sync_.zones.holding(key);
    if (zone == nullptr || !PartitionKey::of_record(key)) continue;
    auto replicas = zone->replicas;
    std::sort(replicas.begin(), replicas.end());
    by_replicas[std::move(replicas)].push_back(std::move(key));
  }
  const Join join(
      scope_.bind([this, began, count](bool succeeded) { end_step(began, count, succeeded); }));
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

void CatchUp::end_step(Instant began, std::size_t keys, bool succeeded) {
  pulls_.clear();
  const Job& job = jobs_.front();
  if (!succeeded || job.taken == job.keys.size()) {
    sync_.exchange.answer(job.caller, succeeded ? SyncReply(Done{}) : Declined{});
    jobs_.pop_front();
  }
  const Duration took = sync_.context.runtime.now() - began;
  usual_step_ = (3 * usual_step_ + took) / 4;
  const Duration pause =
      std::max<Duration>(kTimePerKey * static_cast<std::int64_t>(keys) - took, took / 4);
  sync_.context.runtime.after(std::chrono::duration_cast<Duration>(pause * upkeep_.pacer.load()),
                              scope_.bind([this] { next_step(); }));
}

}  // namespace gyre
