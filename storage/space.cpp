#include "storage/space.hpp"

#include <algorithm>

namespace gyre {
namespace {

// Enough for a large compaction, or for the tables of a whole segment.
constexpr std::uint64_t kMostReserve = std::uint64_t{512} << 20U;

// The part of the reserve that is for small writes already begun when room turns low.
constexpr std::uint64_t kMargin = std::uint64_t{1} << 20U;

// Two segments in the journal, the zeros ahead of them and their tables must all fit.
constexpr std::uint64_t kSegmentsInHeadroom = 16;
constexpr std::uint64_t kLeastSegment = std::uint64_t{64} << 10U;

std::uint64_t excess(std::uint64_t amount, std::uint64_t over) {
  return amount - std::min(amount, over);
}

}  // namespace

std::uint64_t Space::measure() {
  std::error_code error;
  const auto space = std::filesystem::space(directory_, error);
  if (error) return 0;  // The next write will meet the cause, and report it.
  // On a small file system one compaction may copy all the data, and deleting needs compactions.
  const std::uint64_t held = table_bytes + journal_bytes;
  const std::uint64_t for_copy = held + held / 2;
  const std::uint64_t tenth = space.capacity / 10;
  const auto reserve = std::min(kMostReserve, std::max(tenth, for_copy + kMargin));
  const auto needed = scarce_ ? reserve + reserve / 8 : reserve;
  std::uint64_t free = space.available;
  // A running compaction uses the reserve as intended. Many tables would take too long to list.
  if (free < 2 * needed && held < kMostReserve) free += unfinished_table_bytes();
  scarce_ = free < needed;
  // Each new byte takes one of the free space, and adds one and a half to the reserve.
  growth_ = std::max(excess(free + kMargin, kMostReserve),
                     std::min(excess(free, for_copy) / 5 * 2, excess(free + kMargin, tenth)));
  rewrite_ = excess(free, std::min(held, kMostReserve / 2));
  return space.available;
}

std::uint64_t Space::unfinished_table_bytes() const {
  std::uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator at(directory_, error), end; at != end;
       at.increment(error)) {
    if (at->path().extension() != ".ldb") continue;
    const auto size = at->file_size(error);
    if (!error) bytes += size;
  }
  return excess(bytes, table_bytes);
}

Headroom Space::headroom() const {
  return {growth_, rewrite_, std::max(kLeastSegment, rewrite_ / kSegmentsInHeadroom)};
}

Room Space::room() const {
  if (waiters_ > 0) return Room::none;
  return scarce_ || tables_stalled ? Room::low : Room::ample;
}

void Space::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  on_stop_.notify_all();
}

bool Space::pause(Duration duration) {
  std::unique_lock lock(mutex_);
  return !on_stop_.wait_for(lock, duration, [&] { return stopped_.load(); });
}

}  // namespace gyre
