#include "storage/keeper.hpp"

#include <algorithm>

namespace gyre {
namespace {

constexpr Duration kTick = 200ms;
constexpr Duration kLongestThawInterval = 30s;
constexpr std::uint64_t kNotableBytes = std::uint64_t{1} << 20U;
// With less room than this, a journal file is not kept at its size for the next segment.
constexpr std::uint64_t kRoomyBytes = std::uint64_t{512} << 20U;

// The reserve has half the tables' size for garbage, the journal and the manifest together.
constexpr std::uint64_t kTableBytesPerGarbageByte = 16;

constexpr std::size_t kMostReclamations = 1024;

template <typename Job>
Job* first_of(std::deque<Job>& jobs, std::mutex& mutex) {
  const std::lock_guard lock(mutex);
  return jobs.empty() ? nullptr : &jobs.front();
}

template <typename Job>
void finish_first(std::deque<Job>& jobs, std::mutex& mutex, const DiskError& error) {
  std::unique_lock lock(mutex);
  Job job = std::move(jobs.front());
  jobs.pop_front();
  lock.unlock();
  job.done(error);
}

}  // namespace

Keeper::Keeper(Tables& tables, Journal& journal, Ledger& ledger, Space& space,
               JournalPosition inherited)
    : tables_(tables), journal_(journal), ledger_(ledger), space_(space), inherited_(inherited) {
  count_bytes();
  space_.tables_stalled = tables_.frozen();
  free_at_stall_ = space_.measure();
  thread_ = std::thread([this] { run(); });
}

Keeper::~Keeper() {
  {
    const std::lock_guard lock(mutex_);
    wake_.notify_one();
  }
  thread_.join();
}

void Keeper::absorb(Segment segment, JournalPosition through, Callback<DiskError> done) {
  const std::lock_guard lock(mutex_);
  left_ = 1;
  absorptions_.push_back({std::move(segment), through, std::move(done)});
  wake_.notify_one();
}

void Keeper::reclaim(KeySpan span, Callback<DiskError> done) {
  std::unique_lock lock(mutex_);
  if (reclamations_.size() == kMostReclamations) {
    lock.unlock();
    return done("too many compactions are waiting already");
  }
  reclamations_.push_back({std::move(span), std::move(done)});
  wake_.notify_one();
}

void Keeper::await_absorption() {
  std::unique_lock lock(mutex_);
  while (!absorptions_.empty() && !space_.stalled() && !space_.stopped()) {
    worked_.wait_for(lock, kTick);
  }
}

DiskError Keeper::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Keeper::run() {
  while (!space_.stopped()) {
    try {
      if (!failure()) work_or_stall();
    } catch (const std::runtime_error& error) {
      if (space_.stopped()) return;
      const std::lock_guard lock(mutex_);
      failure_ = error.what();
    }
    if (const auto cause = failure()) {
      refuse_reclamations(*cause);
      if (first_of(absorptions_, mutex_) != nullptr) finish_first(absorptions_, mutex_, cause);
    }
    std::unique_lock lock(mutex_);
    worked_.notify_all();
    wake_.wait_for(lock, kTick, [&] {
      return space_.stopped() || !reclamations_.empty() ||
             (!absorptions_.empty() && !space_.tables_stalled);
    });
  }
}

void Keeper::work_or_stall() {
  try {
    trim_journal();
    if (tables_.frozen() && worth_thawing()) tables_.try_to_thaw();
    if (!tables_.frozen()) work();
  } catch (const NoRoom&) {
    space_.tables_stalled = true;
    tables_.freeze();
    free_at_stall_ = space_.measure();
  }
  space_.tables_stalled = tables_.frozen();
  if (tables_.frozen()) refuse_reclamations(kTooFullToCompact);
}

// Each try may fill the disk for a moment. A quota does not show in the free space.
bool Keeper::worth_thawing() {
  const auto now = std::chrono::steady_clock::now();
  const auto free = space_.measure();
  if (now < next_thaw_ && free < free_at_stall_ + kNotableBytes) return false;
  const bool new_stall = now > next_thaw_ + kLongestThawInterval;
  thaw_interval_ = new_stall ? kTick : std::clamp(thaw_interval_ * 2, kTick, kLongestThawInterval);
  next_thaw_ = now + thaw_interval_;
  free_at_stall_ = free;
  return true;
}

void Keeper::work() {
  if (inherited_) take_in({}, *inherited_);
  inherited_.reset();
  tables_.tend();
  space_.tables_stalled = false;
  if (auto* absorption = first_of(absorptions_, mutex_)) {
    take_in(absorption->segment, absorption->through);
    left_ = 0;
    for (const auto& group : absorption->segment) uncompacted_bytes_ += group->bytes().size();
    trim_journal();
    finish_first(absorptions_, mutex_, std::nullopt);
    compact_if_short();
  } else if (auto* reclamation = first_of(reclamations_, mutex_)) {
    reclaim_some(*reclamation);
  } else {
    count_bytes();
  }
}

void Keeper::take_in(const Segment& segment, JournalPosition through) {
  const auto release_before = [&](std::uint64_t next) {
    ledger_.update([&](Facts& facts) { facts.checkpoint = std::max(facts.checkpoint, next); });
    journal_.release_before(ledger_.get(&Facts::checkpoint));
  };
  tables_.write(segment, left_);
  count_bytes();
  release_before(through.segment);
  // The segment could not be closed while the other file was needed.
  if (through.offset > 0 && journal_.close_segment_at(through)) {
    release_before(through.segment + 1);
  }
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
  if (space_.room() == Room::ample) return;
  if (uncompacted_bytes_ > space_.table_bytes / kTableBytesPerGarbageByte &&
      first_of(reclamations_, mutex_) == nullptr) {
    uncompacted_bytes_ = 0;
    reclaim(span_of_everything(), [](const DiskError&) {});
  }
  if (auto* reclamation = first_of(reclamations_, mutex_)) reclaim_some(*reclamation);
}

void Keeper::reclaim_some(Reclamation& reclamation) {
  journal_.trim_idle_file();
  journal_.trim_open_file();
  KeySpan& rest = reclamation.span;
  if (rest.begin < rest.end) rest.begin = tables_.compact_some(rest);
  count_bytes();
  if (rest.begin < rest.end) return;
  tables_.shorten_manifest();
  space_.measure();
  finish_first(reclamations_, mutex_, std::nullopt);
}

void Keeper::refuse_reclamations(const std::string& cause) {
  while (first_of(reclamations_, mutex_) != nullptr) finish_first(reclamations_, mutex_, cause);
}

}  // namespace gyre
