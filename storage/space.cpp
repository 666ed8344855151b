#include "storage/space.hpp"

#include <algorithm>

namespace gyre {
namespace {

// Enough for LevelDB's largest usual compaction: four segments and the level below them.
constexpr std::uint64_t kMostReserve = std::uint64_t{512} << 20U;

}  // namespace

std::uint64_t Space::measure() {
  std::error_code error;
  const auto space = std::filesystem::space(directory_, error);
  if (error) return 0;  // The next write will meet the cause, and report it.
  // On a small file system one compaction may copy all the data, and deleting needs compactions.
  const std::uint64_t held = table_bytes + journal_bytes;
  const auto reserve =
      std::min(kMostReserve, std::max<std::uint64_t>(space.capacity / 10, held + held / 4));
  scarce_ = space.available < (scarce_ ? reserve + reserve / 8 : reserve);
  return space.available;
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
