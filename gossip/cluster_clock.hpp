#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "gossip/messages.hpp"
#include "ring/support/time.hpp"

namespace gyre {

// The time by which keys expire: the median of the members' clocks, plus a correction.
//
// The correction absorbs whatever a member's appearance, restart or removal does to the median, and
// then fades by 1% of the time that passes. Clocks that step together do move the time. While too
// few clocks are known to outvote a wrong one, every change is absorbed and nothing fades.
//
// Every clock is held as its offset from this node's monotonic clock, so a sample keeps running
// while its member is down.
class ClusterClock {
 public:
  explicit ClusterClock(NodeId self) : self_(self) {}

  // Empty until a peer has supplied the time, or enough members their clocks.
  std::optional<WallTime> time(Instant now) const;

  void set_members(std::set<NodeId> members);

  // Must precede reading() and sample(), with the present time.
  void observe_own(Instant now, WallTime wall);

  ClockReading reading() const;

  // `theirs` was read between `asked` and now. Ignored if that is too long ago to be of use.
  void sample(NodeId peer, std::uint32_t boot, const ClockReading& theirs, Instant asked);

 private:
  struct Sample {
    std::uint32_t boot = 0;
    Duration offset{};
  };
  enum class Shift : std::uint8_t { absorb, pass };

  Duration correction(Instant now) const;
  void set_offset(Duration offset);
  void update_median(Shift shift);
  void establish_if_ready();
  void follow(NodeId peer, bool peer_grounded, Duration least, Duration most);

  NodeId self_;
  std::set<NodeId> members_;
  std::map<NodeId, Sample> samples_;
  Instant now_;

  // Of the members' samples.
  std::size_t sampled_ = 0;
  Duration median_{};
  Duration spread_{};
  bool grounded_ = false;

  std::optional<Instant> quorate_since_;
  bool established_ = false;
  Duration correction_{};  // As of `corrected_at_`.
  Instant corrected_at_;
};

}  // namespace gyre
