#include "storage/keeper.hpp"

#include <algorithm>

#include "storage/pacing.hpp"

namespace gyre {
namespace {

constexpr Duration kTick = 200ms;
constexpr Duration kLongestThawInterval = 30s;
constexpr std::uint64_t kNotableBytes = std::uint64_t{1} << 20U;
// With less room than this, a journal file is not kept at its size for the next segment.
constexpr std::uint64_t kRoomyBytes = std::uint64_t{512} << 20U;

// The reserve has half the tables' size for garbage, the journal and the manifest together.
constexpr std::uint64_t kTableBytesPerGarbageByte = 16;

// A segment is absorbed in steps of this much, each a table. It is also the size of the memtable.
constexpr std::size_t kStepBytes = std::size_t{4} << 20U;

// Journal files that take less are left alone in a quiet time.
constexpr std::uint64_t kSmallJournalBytes = std::uint64_t{8} << 20U;

constexpr std::size_t kMostJobs = 1024;

}  // namespace

Keeper::Keeper(const Charges& charges, Duration quiet_time)
    : tables_(charges.tables),
      journal_(charges.journal),
      backlog_(charges.backlog),
      overlay_(charges.overlay),
      ledger_(charges.ledger),
      space_(charges.space),
      quiet_time_(quiet_time) {
  count_bytes();
  review();
  space_.tables_stalled = tables_.frozen();
  free_at_stall_ = space_.measure();
  thread_ = std::thread([this] { run(); });
}

Keeper::~Keeper() {
  wake();
  thread_.join();
}

void Keeper::absorb(Callback<DiskError> done) {
  add(absorptions_, {backlog_.want_all(), std::move(done)});
}

void Keeper::reclaim(KeySpan span, Callback<DiskError> done) {
  std::unique_lock lock(mutex_);
  const bool too_many = reclamations_.size() >= kMostJobs;
  lock.unlock();
  if (too_many) return done("too many compactions are waiting already");
  add(reclamations_, {backlog_.want_all(), std::move(done), std::move(span)});
}

void Keeper::add(std::deque<Job>& jobs, Job job) {
  std::unique_lock lock(mutex_);
  jobs.push_back(std::move(job));
  lock.unlock();
  wake();
}

Keeper::Job* Keeper::first_ready(std::deque<Job>& jobs) {
  const std::lock_guard lock(mutex_);
  return jobs.empty() || jobs.front().after > backlog_.oldest() ? nullptr : &jobs.front();
}

void Keeper::finish_first(std::deque<Job>& jobs, const DiskError& error) {
  std::unique_lock lock(mutex_);
  Job job = std::move(jobs.front());
  jobs.pop_front();
  lock.unlock();
  job.done(error);
}

void Keeper::refuse(std::deque<Job>& jobs, const std::string& cause) {
  std::unique_lock lock(mutex_);
  auto refused = std::exchange(jobs, {});
  lock.unlock();
  for (Job& job : refused) job.done(cause);
}

void Keeper::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  wake_.notify_one();
}

Rhythm Keeper::rhythm() const {
  return Rhythm::of(segment_bytes_, space_.headroom(), space_.room(), space_.table_bytes);
}

// Closes the open segment if it is time, and returns whether the closed one should be absorbed.
bool Keeper::review() {
  const Rhythm now = rhythm();
  Backlog::Load load = backlog_.load();
  // That fails while the backlog lacks a group of the journal. Then the appender comes here next.
  if (now.should_close(load) && journal_.close_segment_at(load.end)) {
    backlog_.reach({load.end.segment + 1, 0});
    load = backlog_.load();
  }
  space_.journal_bytes = load.live_bytes;
  arrears_ = now.arrears(load);
  return now.should_absorb(load);
}

void Keeper::before_append(std::size_t bytes) {
  // Tables that wait for room have no pace to keep to, and deletions must get through.
  if (space_.tables_stalled) return;
  const Backlog::Load load = backlog_.load();
  std::this_thread::sleep_for(rhythm().pause(load, bytes));

  // The journal must not take the room that the tables need to catch up.
  if (!load.has_closed() || load.end.offset + bytes <= space_.headroom().segment) return;
  backlog_.want_all();
  wake();
  std::unique_lock lock(mutex_);
  while (backlog_.oldest() == load.oldest && !failure_ && !space_.stalled() && !space_.stopped()) {
    worked_.wait_for(lock, kTick);
  }
}

void Keeper::after_append() {
  if (review() && !space_.tables_stalled) wake();
}

DiskError Keeper::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Keeper::run() {
  while (!space_.stopped()) {
    bool busy = false;
    try {
      busy = !failure() && work_or_stall();
    } catch (const std::runtime_error& error) {
      if (space_.stopped()) return;
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
    }
    if (const auto cause = failure()) {
      refuse(reclamations_, *cause);
      refuse(absorptions_, *cause);
    }
    std::unique_lock lock(mutex_);
    worked_.notify_all();
    if (!busy) wake_.wait_for(lock, kTick, [&] { return woken_; });
    woken_ = false;
  }
}

// Returns whether there may be more to do.
bool Keeper::work_or_stall() {
  bool busy = false;
  try {
    trim_journal();
    if (tables_.frozen() && worth_thawing()) tables_.try_to_thaw();
    busy = !tables_.frozen() && work();
  } catch (const NoRoom&) {
    space_.tables_stalled = true;
    tables_.freeze();
    free_at_stall_ = space_.measure();
  }
  space_.tables_stalled = tables_.frozen();
  if (tables_.frozen()) refuse(reclamations_, kTooFullToCompact);
  return busy;
}

// Each try may fill the disk for a moment. A quota does not show in the free space.
bool Keeper::worth_thawing() {
  const auto now = Clock::now();
  const auto free = space_.measure();
  if (now < next_thaw_ && free < free_at_stall_ + kNotableBytes) return false;
  const bool new_stall = now > next_thaw_ + kLongestThawInterval;
  thaw_interval_ = new_stall ? kTick : std::clamp(thaw_interval_ * 2, kTick, kLongestThawInterval);
  next_thaw_ = now + thaw_interval_;
  free_at_stall_ = free;
  return true;
}

bool Keeper::work() {
  tables_.tend();
  space_.tables_stalled = false;
  if (first_ready(absorptions_) != nullptr) {
    finish_first(absorptions_, std::nullopt);
  } else if (review() || absorbed_to_) {
    absorb_some();
  } else if (may_reclaim()) {
    reclaim_some();
  } else {
    count_bytes();
    shed_journal_if_quiet();
    return false;
  }
  return true;
}

void Keeper::absorb_some() {
  const KeySpan rest{absorbed_to_.value_or(""), span_of_everything().end};
  const auto step = backlog_.list_closed(rest, kStepBytes);
  const bool last = step.end == rest.end;
  // The mark is far from any data, so a table that had both would overlap all the other steps'.
  const bool alone = last && !absorbed_to_;
  if (!step.entries.empty()) {
    std::this_thread::sleep_for(bulk_write_pause(tables_.level0_files()));
    tables_.write(
        [&](TableSet& set) { set.insert([&](auto put) { overlay_.for_each(step, put); }); }, alone);
  }
  if (last && !alone) tables_.write([](TableSet&) {}, true);
  count_bytes();
  if (!step.entries.empty()) backlog_.drop_closed({rest.begin, step.end});
  if (last) return release_segment();
  absorbed_to_ = step.end;
}

void Keeper::release_segment() {
  const Backlog::Load load = backlog_.load();
  ledger_.update([&](Facts& facts) { facts.checkpoint = load.oldest + 1; });
  backlog_.release();
  journal_.release_before(load.oldest + 1);
  absorbed_to_.reset();
  uncompacted_bytes_ += load.closed_bytes;
  trim_journal();
  review();
  compact_if_short();
  // Under a load that leaves no time between segments, this is a reclaim's only turn.
  if (may_reclaim()) reclaim_some();
}

void Keeper::count_bytes() {
  space_.table_bytes = tables_.bytes_in(span_of_everything());
  space_.data_bytes = tables_.bytes_in(span_of_all_data());
}

void Keeper::trim_journal() {
  if (space_.room() != Room::ample) journal_.trim_open_file();
  if (space_.headroom().rewrite < kRoomyBytes) journal_.trim_idle_file();
}

// Deletions first add to the tables. They are compacted while there is still room for that, and
// ahead of the next segment, which holds back further writes.
void Keeper::compact_if_short() {
  space_.measure();
  if (space_.room() == Room::ample || first_ready(reclamations_) != nullptr ||
      uncompacted_bytes_ <= space_.table_bytes / kTableBytesPerGarbageByte) {
    return;
  }
  uncompacted_bytes_ = 0;
  const std::lock_guard lock(mutex_);
  reclamations_.push_front({0, [](const DiskError&) {}, span_of_everything()});
}

bool Keeper::may_reclaim() {
  return first_ready(reclamations_) != nullptr &&
         (Clock::now() >= next_reclaim_ || space_.room() != Room::ample);
}

void Keeper::reclaim_some() {
  const auto began = Clock::now();
  const JournalPosition end = backlog_.load().end;
  journal_.trim_idle_file();
  journal_.trim_open_file();
  KeySpan& rest = first_ready(reclamations_)->span;
  if (rest.begin < rest.end) rest.begin = tables_.compact_some(rest);
  count_bytes();
  // Beside other writes it takes at most half the time.
  if (backlog_.load().end != end) next_reclaim_ = Clock::now() + (Clock::now() - began);
  if (rest.begin < rest.end) return;
  next_reclaim_ = {};
  tables_.shorten_manifest();
  space_.measure();
  finish_first(reclamations_, std::nullopt);
}

void Keeper::shed_journal_if_quiet() {
  const auto now = Clock::now();
  const JournalPosition end = backlog_.load().end;
  if (end.segment == quiet_from_.segment && end.offset < quiet_from_.offset + kNotableBytes) {
    if (now < quiet_since_ + quiet_time_) return;
    // A reclaim of no keys does just that.
    if (journal_.file_bytes() > kSmallJournalBytes) reclaim({}, [](const DiskError&) {});
  }
  quiet_from_ = end;
  quiet_since_ = now;
}

}  // namespace gyre
