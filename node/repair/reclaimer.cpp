#include "node/repair/reclaimer.hpp"

#include <utility>

namespace gyre {
namespace {

// Worth a reclaim after a purge, and after mere writes, which will soon make as much again.
constexpr std::uint64_t kLeastGarbageBytes = std::uint64_t{64} << 10U;
constexpr std::uint64_t kLeastGarbageOfWrites = std::uint64_t{256} << 20U;

constexpr Duration kBetweenReclaims = 2s;
constexpr Duration kPurgeLull = 1s;
constexpr Duration kLongestDelay = 5min;

}  // namespace

void Reclaimer::tick(std::optional<std::uint64_t> live, std::uint64_t hint_bytes,
                     std::uint64_t written) {
  const Context& context = upkeep_.sync.context;
  const auto purged = upkeep_.counts.purged_tombstones;
  const Instant now = context.runtime.now();
  if (std::exchange(purged_at_tick_, purged) != purged) last_purge_ = now;
  // More garbage is on its way.
  if (now < last_purge_ + kPurgeLull && now < last_reclaim_ + kLongestDelay) return;
  const bool has_purged = purged_at_reclaim_ != purged;
  if ((!has_purged && written_at_reclaim_ == written) || now < next_reclaim_) return;
  if (!live) return;
  const auto least = has_purged ? kLeastGarbageBytes : kLeastGarbageOfWrites;
  if (context.store.approximate_bytes() < 2 * (*live + hint_bytes) + least) return;
  written_at_reclaim_ = written;
  purged_at_reclaim_ = purged;
  last_reclaim_ = now;
  next_reclaim_ = Instant::max();
  context.store.reclaim(span_of_all_data(), [this](const DiskError& error) {
    Runtime& runtime = upkeep_.sync.context.runtime;
    next_reclaim_ = runtime.now() + (error ? 1min : kBetweenReclaims);
    if (!error) return;
    purged_at_reclaim_.reset();
    runtime.log(Severity::warning, "cannot give back the space of deleted data yet: " + *error);
  });
}

}  // namespace gyre
