#pragma once

#include <cstdint>

#include "ring/support/time.hpp"
#include "storage/backlog.hpp"

namespace gyre {

// When segments are closed and absorbed, and how appends keep to the pace of the tables. Both are
// put off as long as the limits allow, since every edit overwritten meanwhile costs the tables
// nothing.
struct Rhythm {
  std::uint64_t segment_bytes = 0;  // The longest that a segment should be.
  std::uint64_t index_bytes = 0;    // The memory that the backlog should take.
  bool short_of_room = false;

  // For a disk with segments of at most `segment_bytes`, in this state.
  static Rhythm of(std::uint64_t segment_bytes, const Headroom& headroom, Room room,
                   std::uint64_t table_bytes);

  bool should_close(const Backlog::Load& load) const;
  bool should_absorb(const Backlog::Load& load) const;

  // As Disk has them.
  bool lagging(const Backlog::Load& load) const;
  std::uint64_t arrears(const Backlog::Load& load) const;

  // Before appending `bytes`. Without it writes would run at full speed into a limit, and then
  // stop for seconds.
  Duration pause(const Backlog::Load& load, std::size_t bytes) const;

 private:
  std::uint64_t target(const Backlog::Load& load) const;
  std::uint64_t debt(const Backlog::Load& load) const;
};

}  // namespace gyre
