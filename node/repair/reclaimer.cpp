#include "node/repair/reclaimer.hpp"

#include <utility>

namespace gyre {
namespace {

constexpr std::uint64_t kLeastGarbageBytes = std::uint64_t{64} << 10U;

// Worth a reclaim if it comes of mere writes, which will soon make as much again.
constexpr std::uint64_t kLeastGarbageOfWrites = std::uint64_t{256} << 20U;

constexpr Duration kBetweenReclaims = 2s;

// While purges go on, more garbage is on its way. A reclaim waits for a lull, but not for ever.
constexpr Duration kPurgeLull = 1s;
constexpr Duration kLongestReclaimDelay = 10s;

}  // namespace

void Reclaimer::tick(std::optional<std::uint64_t> live, std::uint64_t hint_bytes,
                     std::uint64_t written) {
  const Context& context = upkeep_.sync.context;
  const auto purged = upkeep_.counts.purged_tombstones;
  const Instant now = context.runtime.now();
  if (std::exchange(purged_at_tick_, purged) != purged) last_purge_ = now;
  const bool has_purged = purged_at_reclaim_ != purged;
  if (!live || now < next_reclaim_ || (!has_purged && written_at_reclaim_ == written)) return;

  const auto needed = *live + hint_bytes;
  const auto stored = context.store.approximate_bytes();
  // With more garbage than headroom, a write that would fit may be refused.
  if (context.store.room() != Room::ample ||
      stored - std::min(stored, needed) > context.store.headroom().growth) {
    if (stored < needed + overhead_ + needed / 32 + kLeastGarbageBytes) return;
  } else {
    if (stored < 2 * needed + (has_purged ? kLeastGarbageBytes : kLeastGarbageOfWrites)) return;
    if (!due_since_) due_since_ = now;
    if (now < last_purge_ + kPurgeLull && now < *due_since_ + kLongestReclaimDelay) return;
  }
  written_at_reclaim_ = written;
  purged_at_reclaim_ = purged;
  due_since_.reset();
  next_reclaim_ = Instant::max();
  context.store.reclaim(span_of_all_data(), [this, needed](const DiskError& error) {
    Runtime& runtime = upkeep_.sync.context.runtime;
    next_reclaim_ = runtime.now() + (error ? 5 : 1) * kBetweenReclaims;
    const bool failed_before = std::exchange(failed_, error.has_value());
    if (!error) {
      const auto left = upkeep_.sync.context.store.approximate_bytes();
      overhead_ = std::min(left - std::min(left, needed), needed / 2);
      return;
    }
    purged_at_reclaim_.reset();
    if (failed_before) return;
    runtime.log(Severity::warning, "cannot give back the space of deleted data yet: " + *error);
  });
}

}  // namespace gyre
