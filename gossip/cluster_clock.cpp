#include "gossip/cluster_clock.hpp"

#include <algorithm>
#include <vector>

#include "gossip/node_table.hpp"

namespace gyre {
namespace {

// The fewest clocks among which one wrong clock is outvoted.
constexpr std::size_t kEnoughClocks = 3;

// A sample is uncertain by its round trip, so only times further apart than this disagree.
constexpr Duration kLongestRoundTrip = 500ms;

// How long a starting node whose samples disagree waits for the other members'.
constexpr Duration kTiebreakWait = 1s;

// Two clocks cannot be read at the same moment. Changes this small are that noise.
constexpr Duration kReadingNoise = 1ms;

constexpr int kFadeDivisor = 100;

// Keeps arithmetic on a peer's numbers from overflowing.
bool is_plausible(std::int64_t micros) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 59U;
  return -kLimit < micros && micros < kLimit;
}

Duration offset_of(std::int64_t micros, Instant read_at) {
  return Duration(micros) - read_at.time_since_epoch();
}

}  // namespace

std::optional<WallTime> ClusterClock::time(Instant now) const {
  if (!established_) return std::nullopt;
  return WallTime(now.time_since_epoch() + median_ + correction(now));
}

void ClusterClock::set_members(std::set<NodeId> members) {
  members_ = std::move(members);
  std::erase_if(samples_, [this](const auto& sample) {
    return sample.first != self_ && !members_.contains(sample.first);
  });
  update_median(Shift::absorb);
  establish_if_ready();
}

void ClusterClock::observe_own(Instant now, WallTime wall) {
  now_ = now;
  const Duration offset = offset_of(wall.time_since_epoch().count(), now);
  const auto [own, added] = samples_.try_emplace(self_);
  if (added || abs(offset - own->second.offset) > kReadingNoise) {
    own->second.offset = offset;
    update_median(added ? Shift::absorb : Shift::pass);
  }
  establish_if_ready();
}

ClockReading ClusterClock::reading() const {
  ClockReading reading{.wall = (now_.time_since_epoch() + samples_.at(self_).offset).count(),
                       .grounded = grounded_};
  if (const auto cluster = time(now_)) reading.cluster = cluster->time_since_epoch().count();
  return reading;
}

void ClusterClock::sample(NodeId peer, std::uint32_t boot, const ClockReading& theirs,
                          Instant asked) {
  if (asked > now_ || asked < now_ - kLongestRoundTrip) return;
  if (!is_plausible(theirs.wall) || !is_plausible(theirs.cluster.value_or(0))) return;

  // Before the first ring, anyone may turn out to be a member.
  if (members_.empty() ? samples_.size() < kMaxNodes : members_.contains(peer)) {
    const Duration least = offset_of(theirs.wall, now_);
    const auto [slot, added] = samples_.try_emplace(peer);
    Sample& known = slot->second;
    if (boot < known.boot) return;
    if (added || boot > known.boot) {
      known = {boot, least};
      update_median(Shift::absorb);
    } else {
      // Moving only as far as the new sample demands keeps network jitter out of the time.
      const Duration offset = std::clamp(known.offset, least, offset_of(theirs.wall, asked));
      if (offset != std::exchange(known.offset, offset)) update_median(Shift::pass);
    }
  }
  if (theirs.cluster) {
    follow(peer, theirs.grounded, offset_of(*theirs.cluster, now_),
           offset_of(*theirs.cluster, asked));
  }
  establish_if_ready();
}

Duration ClusterClock::correction(Instant now) const {
  if (!grounded_) return correction_;
  const Duration faded = std::max(now - corrected_at_, Duration{}) / kFadeDivisor;
  return correction_ - std::clamp(correction_, -faded, faded);
}

void ClusterClock::set_offset(Duration offset) {
  correction_ = offset - median_;
  corrected_at_ = now_;
}

void ClusterClock::update_median(Shift shift) {
  const Duration old_median = median_;
  const Duration old_correction = correction(now_);

  std::vector<Duration> offsets;
  for (const auto& [id, sample] : samples_) {
    if (members_.contains(id)) offsets.push_back(sample.offset);
  }
  std::ranges::sort(offsets);
  sampled_ = offsets.size();
  grounded_ = sampled_ > 0 && sampled_ >= std::min(kEnoughClocks, members_.size());
  if (sampled_ > 0) {
    // Of two middle clocks take the earlier: a key that stays too long is not lost.
    median_ = offsets[(sampled_ - 1) / 2];
    spread_ = offsets.back() - offsets.front();
  }
  set_offset((shift == Shift::pass && grounded_ ? median_ : old_median) + old_correction);
}

void ClusterClock::establish_if_ready() {
  if (established_ || sampled_ < std::min(majority_of(members_.size()), kEnoughClocks)) return;
  if (!quorate_since_) quorate_since_ = now_;
  const bool disputed = spread_ > kLongestRoundTrip && sampled_ < members_.size();
  if (disputed && now_ - *quorate_since_ < kTiebreakWait) return;
  established_ = true;
  set_offset(median_);
}

// The peer's cluster time lies between the offsets `least` and `most`.
void ClusterClock::follow(NodeId peer, bool peer_grounded, Duration least, Duration most) {
  if (!std::exchange(established_, true)) {
    set_offset(least);
    return;
  }
  if (!members_.contains(peer)) return;
  const Duration ours = median_ + correction(now_);
  const Duration theirs = std::clamp(ours, least, most);

  // Nodes that set out apart, from different clocks, must end up with one time. A node that knows
  // too few clocks yields; between equals, so does the one further from the median.
  const bool yields = peer_grounded != grounded_ ? peer_grounded
                                                 : abs(theirs - ours) > kLongestRoundTrip &&
                                                       abs(theirs - median_) < abs(ours - median_);
  if (yields) set_offset(theirs);
}

}  // namespace gyre
