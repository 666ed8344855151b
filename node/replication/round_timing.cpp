// When a round asks more replicas, asks again, starts over and gives up. Safety never depends on
// it.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "node/replication/round.hpp"

namespace gyre {
namespace {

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

}  // namespace

void Round::enqueue(std::unique_ptr<Operation> operation, Instant submitted, std::size_t bytes) {
  Instant deadline = submitted + kCommandTimeout - 2 * kRoundSweep + time_for(bytes);
  // It cannot be blamed for the size of what is ahead of it.
  if (!queue_.empty()) deadline = std::max(deadline, queue_.back().deadline);
  queue_.push_back({std::move(operation), deadline});
}

void Round::retry() {
  release();
  if (retries_++ == 0) return look(phase_ == Phase::reading ? phase_ : Phase::preparing);
  keep_further_names();
  open_request(Phase::pausing, 0);
  const auto longest = std::min<Duration>(100us * (1U << std::min(retries_, 10U)), kLongestPause);
  host_.resume_after(context_.runtime.random().between(0us, longest), id_);
}

void Round::resume() {
  look(std::holds_alternative<Read>(std::get<ReplicaRequest>(request_)) ? Phase::reading
                                                                        : Phase::preparing);
}

void Round::open_request(Phase phase, std::size_t bytes) {
  const Instant now = context_.runtime.lately();
  phase_ = phase;
  id_ = context_.standing.fresh_request(id_.slot);
  snapshots_.clear();
  senders_.clear();
  outbid_ = false;
  replaced_laggards_ = false;
  epoch_ = context_.standing.epoch();
  opened_ = now;
  work_bytes_ = 0;
  repeats_ = 0;
  expect_work(bytes);
}

void Round::expect_work(std::size_t bytes) {
  work_bytes_ = std::max(work_bytes_, bytes);
  allowance_ = std::max(allowance_, time_for(bytes));
}

void Round::sweep(Instant now) {
  expire(now);
  if (idle() || phase_ == Phase::pausing) return;
  const Duration waited = now - opened_;
  const Duration work = time_for(work_bytes_);
  if (waited < kRoundSweep + std::min<Duration>(work / 10, 100ms)) return;

  const bool out_of_date = quorum_.any_refused() && epoch_ != context_.standing.epoch();
  const Duration patience = kRoundSweep * (1U << std::min(retries_, 5U)) + work / 2;
  if (!further_rows_.empty()) {
    if (waited >= kRoundSweep + patience) give_up_on_further_rows();
    return;
  }
  if (out_of_date || (outbid_ && waited >= patience)) return retry();

  // A replica that was busy or behind may have caught up, while the others may just be slow.
  const bool repeat = waited >= (kFirstRepeat + work / 2) * (1 + repeats_ * (repeats_ + 1) / 2);
  if (replaced_laggards_ || (!outbid_ && (repeat || work_bytes_ < kBulkMessageBytes))) {
    quorum_.forget_refusals();
  }
  if (repeat) {
    ++repeats_;
    quorum_.repeat(context_.messenger, request_);
  }
  quorum_.widen(context_.messenger, request_);
}

void Round::expire(Instant now) {
  Instant limit = now + kTimeToAccept;
  if (!sent_.empty()) {
    limit = quorum_.heard_since(context_.messenger, now - kSignOfLife) ? now - kTimeToResolve : now;
  }
  limit -= allowance_;
  const auto overdue = std::find_if(queue_.begin(), queue_.end(),
                                    [&](const Queued& queued) { return queued.deadline > limit; });
  if (overdue == queue_.begin()) return;
  abandon(static_cast<std::size_t>(overdue - queue_.begin()), Outcome::not_applied,
          explain_delay());
}

std::string Round::explain_delay() const {
  if (idle()) return "this node is overloaded, and the command waited too long for its turn";
  if (last_refusal_ == Refusal::Cause::disk_full) {
    return "the disk is full on too many of the key's replicas. Free some space, delete keys or "
           "add nodes";
  }
  if (last_refusal_ == Refusal::Cause::mending) {
    return "no majority: a replica of the key has damaged data, and too few others answer. See "
           "`gyre status`";
  }
  if (quorum_.any_refused() || phase_ == Phase::pausing) {
    if (last_refusal_ == Refusal::Cause::outbid) return "other nodes kept the key busy";
    if (last_refusal_ == Refusal::Cause::other_epoch) return "the ring is changing";
    return "the key's replicas are overloaded";
  }
  return fmt::format("no majority: only {} of the key's {} replicas answered in time",
                     quorum_.granted(), quorum_.size());
}

// The operations behind a batch are not blamed for the time that its size took.
void Round::credit_waiting() {
  if (allowance_ > kRoundSweep) {
    const Duration spent = std::min(allowance_, context_.runtime.now() - began_);
    for (auto& queued : queue_) queued.deadline += spent;
  }
}

}  // namespace gyre
