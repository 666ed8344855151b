#include "storage/store.hpp"

#include <algorithm>

namespace gyre {
namespace {

constexpr std::size_t kMostWaiters = 200'000;

}  // namespace

Store::Store(Disk& disk, std::size_t segment_bytes, Callback<Task> defer,
             Callback<std::string> on_failure)
    : disk_(disk), defer_(std::move(defer)), on_failure_(std::move(on_failure)) {
  disk_.limit_segments(segment_bytes);
  disk_.watch_stalls([this](const std::string& cause) {
    for (auto& reclaim : std::exchange(reclaims_, {})) {
      if (!failed_) reclaim.done(cause);
    }
  });
}

Store::Sequence Store::written() {
  open_.due = true;
  flush_soon();
  return open_number_;
}

void Store::hurry() {
  if (!open_.group.empty()) written();
}

void Store::when_synced(Sequence sequence, Task task) {
  if (failed_) return;
  if (sequence <= synced_) return task();
  ++waiters_;
  if (sequence < next_to_append()) return syncing_waiters_.push_back(std::move(task));
  Pending& pending = sequence == open_number_ ? open_ : closed_[sequence - next_to_append()];
  pending.waiters.push_back(std::move(task));
}

void Store::when_all_synced(Task task) {
  hurry();
  when_synced(last_write(), std::move(task));
}

void Store::allow_split() {
  if (open_.group.bytes().size() <= disk_.headroom().segment / 2) return;
  hurry();
  closed_bytes_ += open_.group.bytes().size();
  closed_.push_back(std::exchange(open_, {}));
  ++open_number_;
}

void Store::forget_loss(std::uint64_t number) {
  when_all_synced([this, number] {
    disk_.absorb([this, number](const DiskError& error) {
      if (survived(error)) disk_.forget_loss(number);
    });
  });
}

void Store::read(Lookup lookup, Callback<Lookup> done) {
  lookups_.push_back(std::move(lookup));
  readers_.push_back(std::move(done));
  flush_soon();
}

void Store::scan(KeySpan span, std::size_t budget, Callback<ScanPage> done) {
  disk_.scan(std::move(span), budget,
             [this, done = std::move(done)](const DiskError& error, ScanPage page) mutable {
               if (survived(error)) done(std::move(page));
             });
}

void Store::reclaim(KeySpan span, Callback<DiskError> done) {
  if (failed_) return;
  reclaims_.push_back({last_write(), std::move(span), std::move(done)});
  when_all_synced([this] { begin_reclaims(); });
}

void Store::begin_reclaims() {
  for (auto& reclaim : std::exchange(reclaims_, {})) {
    if (reclaim.after <= synced_) {
      disk_.reclaim(std::move(reclaim.span), std::move(reclaim.done));
    } else {
      reclaims_.push_back(std::move(reclaim));
    }
  }
}

Headroom Store::headroom() const {
  Headroom left = disk_.headroom();
  const std::uint64_t unwritten = queued_bytes() + syncing_->bytes().size();
  left.growth -= std::min(left.growth, unwritten);
  left.rewrite -= std::min(left.rewrite, unwritten);
  return left;
}

bool Store::behind() const {
  return queued_bytes() + disk_.arrears() > kBehindBytes;
}

bool Store::congested() const {
  return queued_bytes() + disk_.arrears() > kCongestedBytes || waiters_ > kMostWaiters;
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
    if (!appending) flush_writes();
    flush_reads();
  });
}

void Store::flush_writes() {
  Pending& next = closed_.empty() ? open_ : closed_.front();
  if (!next.due) return;
  // The two buffers take turns.
  std::swap(*syncing_, next.group);
  syncing_waiters_.swap(next.waiters);
  if (closed_.empty()) {
    open_.due = false;
    ++open_number_;
  } else {
    closed_.pop_front();
    closed_bytes_ -= syncing_->bytes().size();
  }
  disk_.append(syncing_, [this](const DiskError& error) {
    if (!survived(error)) return;
    ++synced_;
    syncing_->clear();
    flush_soon();
    for (auto& waiter : syncing_waiters_) {
      if (!failed_) waiter();
    }
    waiters_ -= syncing_waiters_.size();
    syncing_waiters_.clear();
  });
}

void Store::flush_reads() {
  if (lookups_.empty()) return;
  disk_.read(std::exchange(lookups_, {}),
             [this, readers = std::exchange(readers_, {})](const DiskError& error,
                                                           std::vector<Lookup> found) mutable {
               for (std::size_t i = 0; i < readers.size() && survived(error); ++i) {
                 readers[i](std::move(found[i]));
               }
             });
}

}  // namespace gyre
