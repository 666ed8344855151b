#include "storage/rhythm.hpp"

#include <algorithm>
#include <cmath>

namespace gyre {
namespace {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20U;
constexpr std::uint64_t kShortSegment = 32 * kMiB;

// The tables' own indexes grow with them, and share this memory.
constexpr std::uint64_t kMostIndexBytes = 56 * kMiB;
constexpr std::uint64_t kLeastIndexBytes = 32 * kMiB;
constexpr std::uint64_t kTableBytesPerIndexByte = 100;

double ratio(std::uint64_t amount, std::uint64_t unit) {
  return static_cast<double>(amount) / static_cast<double>(unit);
}

}  // namespace

Rhythm Rhythm::of(std::uint64_t segment_bytes, const Headroom& headroom, Room room,
                  std::uint64_t table_bytes) {
  // At the headroom's size appends stop outright, and the pauses need some way to act before that.
  return {.segment_bytes = std::min(segment_bytes, headroom.segment - headroom.segment / 3),
          .index_bytes = kMostIndexBytes - std::min(table_bytes / kTableBytesPerIndexByte,
                                                    kMostIndexBytes - kLeastIndexBytes),
          .short_of_room = room != Room::ample};
}

// Long enough for most edits to be overwritten, if they ever are. More would only take space.
std::uint64_t Rhythm::target(const Backlog::Load& load) const {
  return std::min(segment_bytes, std::max(kShortSegment, 3 * load.live_bytes));
}

// By how much the open segment would be too long, if it grew as fast as the closed one is absorbed.
std::uint64_t Rhythm::debt(const Backlog::Load& load) const {
  const std::uint64_t bytes = load.end.offset + load.closed_live_bytes;
  return bytes - std::min(bytes, segment_bytes);
}

bool Rhythm::should_close(const Backlog::Load& load) const {
  if (load.has_closed() || load.end.offset == 0) return false;
  return load.wanted > load.oldest || load.end.offset >= target(load) || load.memory >= index_bytes;
}

bool Rhythm::should_absorb(const Backlog::Load& load) const {
  if (!load.has_closed()) return false;
  return load.wanted > load.oldest || short_of_room || load.closed_live_bytes == 0 ||
         load.memory >= index_bytes || load.end.offset + 2 * load.closed_live_bytes >= target(load);
}

bool Rhythm::lagging(const Backlog::Load& load) const {
  return load.has_closed() &&
         (load.memory >= index_bytes || debt(load) >= std::min(segment_bytes, kShortSegment));
}

std::uint64_t Rhythm::arrears(const Backlog::Load& load) const {
  return load.memory + debt(load) - std::min(debt(load), segment_bytes);
}

// The rate halves with each step beyond a limit, so it settles at whatever the tables take.
Duration Rhythm::pause(const Backlog::Load& load, std::size_t bytes) const {
  constexpr double kMostBytesPerMicrosecond = 1024;
  constexpr double kMostHalvings = 8;
  constexpr double kLongestPause = 500'000;
  // A step that one group could cross would make the pauses swing.
  const std::uint64_t least_step = std::max(segment_bytes, kShortSegment) / 16;
  const std::uint64_t step = std::clamp<std::uint64_t>(4 * bytes, least_step, 2 * least_step);
  const double halvings =
      std::max(ratio(debt(load), step) - 2, ratio(load.memory, kMiB) - ratio(index_bytes, kMiB));
  if (halvings <= 0) return {};
  const double rate = kMostBytesPerMicrosecond / std::exp2(std::min(halvings, kMostHalvings));
  return Duration(std::llround(std::min(static_cast<double>(bytes) / rate, kLongestPause)));
}

}  // namespace gyre
