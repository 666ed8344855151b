#include "storage/store.hpp"

#include <algorithm>

#include "storage/backlog.hpp"

namespace gyre {
namespace {

// The room between these is for the writes already begun.
constexpr std::size_t kBehindBytes = std::size_t{192} << 20U;
constexpr std::size_t kCongestedBytes = std::size_t{512} << 20U;
constexpr std::size_t kMostWaiters = 200'000;

}  // namespace

Store::Store(Disk& disk, std::size_t segment_bytes, Callback<Task> defer,
             Callback<std::string> on_failure)
    : disk_(disk),
      segment_bytes_(segment_bytes),
      defer_(std::move(defer)),
      on_failure_(std::move(on_failure)),
      backlog_(std::make_shared<Backlog>()) {
  disk_.watch_stalls([this](const std::string& cause) {
    for (auto& reclaim : std::exchange(reclaims_, {})) {
      if (!failed_) reclaim.done(cause);
    }
  });
}

Store::Sequence Store::written() {
  urgent_ = true;
  flush_soon();
  return open_number_;
}

void Store::when_synced(Sequence sequence, Task task) {
  if (failed_) return;
  if (sequence <= synced_) return task();
  ++waiters_;
  if (sequence < next_to_append()) return syncing_waiters_.push_back(std::move(task));
  Pending& pending = sequence == open_number_ ? open_ : closed_[sequence - next_to_append()];
  pending.waiters.push_back(std::move(task));
}

void Store::allow_split() {
  if (open_.group.bytes().size() <= disk_.headroom().segment / 2) return;
  closed_bytes_ += open_.group.bytes().size();
  closed_.push_back(std::exchange(open_, {}));
  ++open_number_;
}

void Store::when_absorbed(Sequence sequence, Task task) {
  if (failed_) return;
  if (sequence <= absorbed_) return task();
  awaiting_tables_.emplace_back(sequence, std::move(task));
  flush_soon();
}

void Store::read(Lookup lookup, Callback<Lookup> done) {
  lookups_.push_back(std::move(lookup));
  readers_.push_back(std::move(done));
  flush_soon();
}

void Store::scan(KeySpan span, std::size_t budget, Callback<ScanPage> done) {
  auto deliver = [this, begin = span.begin, budget, older = absorbing_, newer = backlog_,
                  done = std::move(done)](const DiskError& error, ScanPage page) mutable {
    if (!survived(error)) return;
    if (older) overlay(page, begin, budget, *older);
    if (!newer->empty()) overlay(page, begin, budget, *newer);
    done(std::move(page));
  };
  disk_.scan(std::move(span), budget, std::move(deliver));
}

void Store::reclaim(KeySpan span, Callback<DiskError> done) {
  if (failed_) return;
  reclaims_.push_back({last_write(), std::move(span), std::move(done)});
  begin_reclaims();
  flush_soon();
}

void Store::begin_reclaims() {
  for (auto& reclaim : std::exchange(reclaims_, {})) {
    if (reclaim.after <= absorbed_) {
      disk_.reclaim(std::move(reclaim.span), std::move(reclaim.done));
    } else {
      reclaims_.push_back(std::move(reclaim));
    }
  }
}

Headroom Store::headroom() const {
  Headroom left = disk_.headroom();
  const std::uint64_t unwritten = queued_bytes() + syncing_bytes_;
  left.growth -= std::min(left.growth, unwritten);
  left.rewrite -= std::min(left.rewrite, unwritten);
  return left;
}

bool Store::lagging() const {
  // Tables that are short of room may wait for that very work.
  return absorbing_ && backlog_->bytes() >= segment_bytes_ && room() == Room::ample;
}

bool Store::behind() const {
  return queued_bytes() + backlog_->bytes() > kBehindBytes;
}

bool Store::congested() const {
  return queued_bytes() + backlog_->bytes() > kCongestedBytes || waiters_ > kMostWaiters;
}

std::uint64_t Store::approximate_bytes() const {
  return disk_.approximate_bytes() + backlog_->journal_bytes() +
         (absorbing_ ? absorbing_->journal_bytes() : 0);
}

void Store::fail(const std::string& cause) {
  if (!std::exchange(failed_, true)) on_failure_(cause);
}

bool Store::survived(const DiskError& error) {
  if (error) fail(*error);
  return !failed_;
}

void Store::flush_soon() {
  if (std::exchange(flush_deferred_, true)) return;
  defer_([this] {
    flush_deferred_ = false;
    if (failed_) return;
    const bool appending = synced_ + 1 < next_to_append();
    if (!appending) {
      absorb_if_due();
      flush_writes();
    }
    flush_reads();
  });
}

void Store::flush_writes() {
  Pending& next = closed_.empty() ? open_ : closed_.front();
  if (closed_.empty() && !std::exchange(urgent_, false)) return;
  if (next.group.empty()) return;
  // The copy takes no more memory than it needs, and the open group keeps its room.
  auto group = std::make_shared<const Group>(next.group);
  syncing_waiters_.swap(next.waiters);
  syncing_bytes_ = group->bytes().size();
  if (closed_.empty()) {
    open_.group.clear();
    ++open_number_;
  } else {
    closed_.pop_front();
    closed_bytes_ -= syncing_bytes_;
  }
  disk_.append(group, [this, group](const DiskError& error) {
    if (!survived(error)) return;
    ++synced_;
    syncing_bytes_ = 0;
    backlog_->add(group);
    flush_soon();
    for (auto& waiter : syncing_waiters_) {
      if (!failed_) waiter();
    }
    waiters_ -= syncing_waiters_.size();
    syncing_waiters_.clear();
  });
}

void Store::absorb_if_due() {
  const bool wanted = std::any_of(awaiting_tables_.begin(), awaiting_tables_.end(),
                                  [&](const auto& waiting) { return waiting.first <= synced_; });
  const bool due = wanted || (!reclaims_.empty() && reclaims_.front().after <= synced_) ||
                   backlog_->bytes() >= segment_bytes_ ||
                   backlog_->journal_bytes() >= disk_.headroom().segment;
  if (absorbing_ || !due) return;
  absorbing_ = std::exchange(backlog_, std::make_shared<Backlog>());
  disk_.absorb(absorbing_->segment(), [this, through = synced_](const DiskError& error) {
    if (!survived(error)) return;
    absorbed_ = through;
    absorbing_.reset();
    begin_reclaims();
    flush_soon();
    for (auto& [sequence, task] : std::exchange(awaiting_tables_, {})) {
      when_absorbed(sequence, std::move(task));
    }
  });
}

std::optional<Edit> Store::find_in_backlogs(std::string_view key) {
  const auto edit = backlog_->find(key);
  return edit || !absorbing_ ? edit : absorbing_->find(key);
}

void Store::flush_reads() {
  if (lookups_.empty()) return;
  for (auto& lookup : lookups_) {
    for (const auto& key : lookup.keys) lookup.recent.push_back(find_in_backlogs(key));
  }
  disk_.read(
      std::exchange(lookups_, {}),
      [this, readers = std::exchange(readers_, {}), kept_alive = std::pair(backlog_, absorbing_)](
          const DiskError& error, std::vector<Lookup> found) mutable {
        for (std::size_t i = 0; i < readers.size() && survived(error); ++i) {
          readers[i](std::move(found[i]));
        }
      });
}

}  // namespace gyre
