#include "node/replication/round.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "node/replication/partitions.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// A batch takes no further operation beyond these.
constexpr std::size_t kBatchOperations = 4096;
constexpr std::size_t kBatchBytes = std::size_t{4} << 20U;

// A snapshot, of a head and rows, must fit in a frame.
constexpr std::size_t kMostHeadBytes = std::size_t{168} << 20U;
static_assert(kMostHeadBytes + kMostRowBytes < kMaxFrameBytes);

// Assumed of a row that execution found missing: those are mostly the chunks of large values.
constexpr std::size_t kMissingRowBytes = std::size_t{64} << 10U;

// An operation that has sent nothing gives up this much before its deadline, so that mere queueing
// does not leave it in doubt.
constexpr Duration kTimeToAccept = 200ms;

// A late answer is better than doubt. So one that has sent changes waits this much longer, while
// a majority is alive and merely slow.
constexpr Duration kTimeToResolve = 8s;
constexpr Duration kSignOfLife = 1s;

constexpr Duration kFirstRepeat = 150ms;
constexpr Duration kLongestPause = 40ms;

// At 10 MB/s.
Duration time_for(std::size_t bytes) {
  return Duration(bytes / 10);
}

void add_rows(std::vector<std::string>& rows, const std::vector<std::string>& more) {
  rows.insert(rows.end(), more.begin(), more.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
}

std::vector<std::string> changed_rows(const Head& head) {
  std::vector<std::string> names;
  names.reserve(head.changes.size());
  for (const auto& change : head.changes) names.push_back(change.name);
  return names;
}

}  // namespace

Round::Round(const Context& context, RoundHost& host, std::uint32_t slot)
    : context_(context), host_(host), id_{slot} {}

void Round::enqueue(std::unique_ptr<Operation> operation, Instant submitted, std::size_t bytes) {
  Instant deadline = submitted + kCommandTimeout - 2 * kRoundSweep + time_for(bytes);
  // It cannot be blamed for the size of what is ahead of it.
  if (!queue_.empty()) deadline = std::max(deadline, queue_.back().deadline);
  queue_.push_back({std::move(operation), deadline});
}

Round::Extent Round::next_batch() const {
  Extent batch;
  while (batch.operations < std::min(queue_.size(), kBatchOperations) &&
         batch.bytes <= kBatchBytes) {
    batch.bytes += queue_[batch.operations++].operation->size();
  }
  return batch;
}

void Round::begin() {
  most_operations_ = kBatchOperations;
  bool writes = false;
  for (const auto& queued : std::span(queue_).first(next_batch().operations)) {
    writes = writes || queued.operation->expects_to_write();
    queued.operation->name_rows(rows_);
  }
  add_rows(rows_, {});
  look(writes ? Phase::preparing : Phase::reading);
}

void Round::look(Phase phase) {
  open_request(phase, found_missing_ * kMissingRowBytes);
  if (phase == Phase::reading) {
    request_ = ReplicaRequest(Read{id_, partition_, context_.standing.epoch(), rows_});
  } else {
    ballot_ = context_.standing.fresh_ballot();
    request_ = ReplicaRequest(Prepare{id_, partition_, ballot_, rows_});
  }
  queued_before_ = queue_.size();
  quorum_ = replicas();
  if (retries_ > 0) return quorum_.ask_all(context_.messenger, request_);
  quorum_.ask_fewest(context_.messenger, request_);
}

void Round::receive(NodeId from, Snapshot& snapshot) {
  if (phase_ != Phase::reading && phase_ != Phase::preparing) return;
  if (snapshot.rows.size() != rows_.size() || !quorum_.grant(from)) return;
  snapshots_.push_back(std::move(snapshot));
  if (!quorum_.reached()) return;
  const auto merged = merge(snapshots_, rows_);
  if (!merged) return abandon(queue_.size(), Outcome::rejected, "the key's stored data is damaged");
  phase_ == Phase::reading ? on_read(*merged) : on_prepared(*merged);
}

void Round::on_read(const Merged& merged) {
  // Replicas that differ have a write under way or missed one. A round settles either.
  if (!merged.chosen) return look(Phase::preparing);
  auto execution = execute(merged, queued_before_);
  if (!execution.draft.missing_rows().empty()) {
    return fetch_too(execution.draft.missing_rows(), Phase::reading);
  }
  if (!execution.writers.empty()) return look(Phase::preparing);
  commit(merged.version, changed_rows(merged.head), false);
  conclude(std::move(execution.results));
}

void Round::on_prepared(const Merged& merged) {
  // An attempt stays in one epoch: its Accept must go to the sets that it prepared.
  if (ballot_.epoch != context_.standing.epoch()) return retry();

  const auto& applied = merged.head.applied;
  for (const auto& attempt : sent_) {
    if (std::find(applied.begin(), applied.end(), attempt.ballot) == applied.end()) continue;
    // That attempt is part of this head. Make sure of the head, and answer as the attempt did.
    return propose(merged, {Draft(merged, host_.cluster_time()), attempt.results});
  }
  if (!sent_.empty() && sent_.front().ballot <= merged.head.forgot) {
    return abandon(0, Outcome::not_applied, "it was retried for so long that its trace is gone");
  }

  // Operations that arrived while the Prepare waited for its turn join the batch.
  auto execution = execute(merged, queue_.size());
  if (!execution.draft.missing_rows().empty()) {
    return fetch_too(execution.draft.missing_rows(), Phase::preparing);
  }
  // If this batch has sent changes, only a new head keeps them from being chosen later.
  if (!execution.writers.empty() || !merged.chosen || !sent_.empty()) {
    return propose(merged, std::move(execution));
  }
  execution.results.resize(std::min(execution.results.size(), queued_before_));
  conclude(std::move(execution.results));
}

// Runs up to `most` operations. Stops short of one that misses a row, unless that is the first.
Round::Execution Round::execute(const Merged& merged, std::size_t most) const {
  Execution execution{Draft(merged, host_.cluster_time())};
  Draft& draft = execution.draft;
  std::size_t result_bytes = 0;
  for (std::size_t i = 0; i < std::min(most, most_operations_); ++i) {
    const auto writes_before = draft.writes();
    execution.results.push_back(queue_[i].operation->execute(draft));
    if (!draft.missing_rows().empty()) {
      if (i > 0) return execute(merged, i);
      break;
    }
    if (draft.writes() > writes_before) execution.writers.push_back(i);
    result_bytes += execution.results.back().size();
    if (result_bytes + draft.written_bytes() > kBatchBytes) break;
  }
  return execution;
}

void Round::propose(const Merged& merged, Execution execution) {
  const Head head = execution.draft.into_head(ballot_);
  if (!execution.draft.missing_rows().empty()) {
    return fetch_too(execution.draft.missing_rows(), Phase::preparing);
  }
  std::string encoded = encode_head(head);
  if (encoded.size() > kMostHeadBytes && !execution.writers.empty()) {
    // A round that only carries the earlier changes makes room.
    if (!merged.head.changes.empty()) return propose(merged, execute(merged, 0));
    if (execution.results.size() > 1) return propose(merged, execute(merged, 1));
    return abandon(
        1, Outcome::rejected,
        fmt::format("one command may write at most {} MiB to one hash tag", kMostHeadBytes >> 20U));
  }

  if (!execution.writers.empty()) {
    for (const auto writer : execution.writers) queue_[writer].in_doubt = true;
    sent_.push_back({ballot_, execution.results});
  }
  results_ = std::move(execution.results);
  carried_rows_ = changed_rows(head);
  open_request(Phase::accepting, encoded.size());
  request_ = ReplicaRequest(
      Accept{id_, partition_, ballot_, std::move(encoded), !merged.head.changes.empty()});
  quorum_ = replicas();
  quorum_.ask_all(context_.messenger, request_);
}

void Round::receive(NodeId from, const Accepted& /*accepted*/) {
  if (phase_ != Phase::accepting || !quorum_.grant(from) || !quorum_.reached()) return;
  const auto& accept = std::get<Accept>(std::get<ReplicaRequest>(request_));
  commit(ballot_, std::move(carried_rows_), accept.head.size() >= kBulkMessageBytes / 2);
  conclude(std::move(results_));
}

// Nothing depends on a Commit arriving: until it does, heads carry the changes.
void Round::commit(const Ballot& chosen, std::vector<std::string> rows, bool follows_bulk) {
  if (rows.empty()) return;
  const Message commit = ReplicaRequest(Commit{partition_, chosen, std::move(rows)});
  quorum_.for_each_asked([&](NodeId replica) {
    context_.messenger.send(replica, commit);
    // That one overtakes an Accept that is still on its way in the bulk lane.
    if (follows_bulk) context_.messenger.send(replica, commit, Lane::bulk);
  });
}

void Round::fetch_too(const std::vector<std::string>& rows, Phase phase) {
  release();
  add_rows(rows_, rows);
  found_missing_ += rows.size();
  const auto allowance = time_for(std::min(rows.size() * kMissingRowBytes, kMostRowBytes));
  for (auto& queued : queue_) queued.deadline += allowance;
  look(phase);
}

void Round::receive(NodeId from, const Refusal& refusal) {
  if (phase_ == Phase::pausing || !quorum_.refuse(from)) return;
  context_.standing.observe(refusal.promised.counter);
  last_refusal_ = refusal.cause;
  refused_ = true;

  if (refusal.cause == Refusal::Cause::too_large) {
    if (most_operations_ == 1) {
      return abandon(1, Outcome::rejected,
                     fmt::format("one command may read at most {} MiB from one hash tag",
                                 kMostRowBytes >> 20U));
    }
    most_operations_ = 1;
    rows_.clear();
    found_missing_ = 0;
    return retry();
  }
  // Others may still grant an outbid Prepare, but its Accept would meet the rival's promise.
  const bool outbid = phase_ == Phase::preparing && refusal.cause == Refusal::Cause::outbid;
  if (outbid || !quorum_.likely(context_.messenger)) return retry();
  quorum_.ask_all(context_.messenger, request_);
}

void Round::retry() {
  release();
  if (retries_++ == 0) return look(phase_ == Phase::reading ? phase_ : Phase::preparing);
  open_request(Phase::pausing, 0);
  const auto longest = std::min<Duration>(100us * (1U << std::min(retries_, 10U)), kLongestPause);
  host_.resume_after(context_.runtime.random().between(0us, longest), id_);
}

void Round::resume() {
  look(std::holds_alternative<Read>(std::get<ReplicaRequest>(request_)) ? Phase::reading
                                                                        : Phase::preparing);
}

void Round::release() {
  if (phase_ != Phase::preparing) return;
  const Message release = ReplicaRequest(Release{partition_, ballot_});
  quorum_.for_each_asked([&](NodeId replica) { context_.messenger.send(replica, release); });
}

Quorum Round::replicas() const {
  const Topology& topology = *context_.standing.topology;
  const Keyspace* keyspace = topology.keyspace(partition_.keyspace());
  INVARIANT(keyspace != nullptr);
  const Route& route = topology.route(*keyspace, partition_.token());
  return {context_.standing, route.current, route.next};
}

void Round::open_request(Phase phase, std::size_t bytes) {
  const Instant now = context_.runtime.now();
  phase_ = phase;
  id_ = context_.standing.fresh_request(id_.slot);
  snapshots_.clear();
  refused_ = false;
  widen_at_ = now + kRoundSweep + std::min<Duration>(time_for(bytes) / 10, 100ms);
  repeat_interval_ = kFirstRepeat + time_for(bytes) / 2;
  repeat_at_ = now + repeat_interval_;
}

void Round::sweep(Instant now) {
  expire(now);
  if (idle() || phase_ == Phase::pausing || now < widen_at_) return;
  if (refused_) return retry();
  quorum_.widen(context_.messenger, request_);
  if (now < repeat_at_) return;
  quorum_.repeat(context_.messenger, request_);
  repeat_interval_ += repeat_interval_ / 2;
  repeat_at_ = now + repeat_interval_;
}

void Round::expire(Instant now) {
  Instant limit = now + kTimeToAccept;
  if (!sent_.empty()) {
    limit = quorum_.heard_since(context_.messenger, now - kSignOfLife) ? now - kTimeToResolve : now;
  }
  const auto overdue = std::find_if(queue_.begin(), queue_.end(),
                                    [&](const Queued& queued) { return queued.deadline > limit; });
  if (overdue == queue_.begin()) return;
  abandon(static_cast<std::size_t>(overdue - queue_.begin()), Outcome::not_applied,
          explain_delay());
}

std::string Round::explain_delay() const {
  if (idle()) return "this node is overloaded, and the command waited too long for its turn";
  if (refused_ || phase_ == Phase::pausing) {
    if (last_refusal_ == Refusal::Cause::outbid) return "other nodes kept the key busy";
    if (last_refusal_ == Refusal::Cause::other_epoch) return "the ring is changing";
    return "the key's replicas are overloaded";
  }
  return fmt::format("no majority: only {} of the key's {} replicas answered in time",
                     quorum_.granted(), quorum_.size());
}

void Round::conclude(std::vector<std::string> results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    host_.report({std::move(queue_[i].operation), Outcome::done, std::move(results[i])});
  }
  end_batch(results.size());
}

// Gives up on the first `count` operations, and on all that a sent attempt may yet apply.
void Round::abandon(std::size_t count, Outcome outcome, const std::string& cause) {
  for (const auto& attempt : sent_) count = std::max(count, attempt.results.size());
  for (std::size_t i = 0; i < count; ++i) {
    auto& [operation, deadline, in_doubt] = queue_[i];
    host_.report({std::move(operation), in_doubt ? Outcome::unknown : outcome, cause});
  }
  end_batch(count);
}

void Round::end_batch(std::size_t count) {
  release();
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(count));
  // Attempts that lost may have run more operations than the one that won.
  for (const auto& attempt : sent_) {
    for (auto i = count; i < attempt.results.size(); ++i) queue_[i - count].in_doubt = false;
  }
  phase_ = Phase::idle;
  rows_.clear();
  found_missing_ = 0;
  sent_.clear();
  retries_ = 0;
  last_refusal_.reset();
  request_ = {};
  snapshots_.clear();
  results_.clear();
}

}  // namespace gyre
