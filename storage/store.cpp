#include "storage/store.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::size_t kMostBacklogBytes = std::size_t{128} << 20U;
constexpr std::size_t kMostWaiters = 200'000;

}  // namespace

Store::Store(Disk& disk, Callback<Task> defer, Callback<std::string> on_failure)
    : disk_(disk), defer_(std::move(defer)), on_failure_(std::move(on_failure)) {}

Store::Sequence Store::write(Edit edit) {
  open_.bytes += edit.key.size() + (edit.value ? edit.value->size() : 0);
  open_.edits.push_back(std::move(edit));
  flush_soon();
  return open_number_;
}

void Store::when_synced(Sequence sequence, Task task) {
  if (failed_) return;
  if (sequence <= synced_) return task();
  (sequence == open_number_ ? open_ : syncing_).waiters.push_back(std::move(task));
}

void Store::read(Lookup lookup, Callback<Lookup> done) {
  lookups_.push_back(std::move(lookup));
  readers_.push_back(std::move(done));
  flush_soon();
}

void Store::scan(KeySpan span, std::size_t budget, Callback<ScanPage> done) {
  auto deliver = [this, done = std::move(done)](const DiskError& error, ScanPage page) mutable {
    if (survived(error)) done(std::move(page));
  };
  when_synced(last_write(),
              [this, span = std::move(span), budget, deliver = std::move(deliver)]() mutable {
                disk_.scan(std::move(span), budget, std::move(deliver));
              });
}

bool Store::congested() const {
  return open_.bytes > kMostBacklogBytes ||
         open_.waiters.size() + syncing_.waiters.size() > kMostWaiters;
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
    flush_reads();
    flush_writes();
  });
}

void Store::flush_writes() {
  const bool disk_busy = synced_ + 1 < open_number_;
  if (disk_busy || open_.edits.empty()) return;
  syncing_ = std::exchange(open_, {});
  ++open_number_;
  disk_.write(std::move(syncing_.edits), [this](const DiskError& error) {
    if (!survived(error)) return;
    ++synced_;
    if (!open_.edits.empty()) flush_soon();
    for (auto& waiter : std::exchange(syncing_.waiters, {})) {
      if (!failed_) waiter();
    }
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
