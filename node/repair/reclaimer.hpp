#pragma once

#include <cstdint>
#include <optional>

#include "node/repair/upkeep.hpp"

namespace gyre {

// Decides when to give the space of dead data back. LevelDB drops garbage only as new writes push
// it to. Rewriting all the data once half is garbage costs no more than writing that garbage did.
// A disk that lacks room is worth it for much less.
class Reclaimer {
 public:
  explicit Reclaimer(Upkeep& upkeep) : upkeep_(upkeep) {}

  // `live` is at least what the records take, if that is known. `written` counts from the start.
  void tick(std::optional<std::uint64_t> live, std::uint64_t hint_bytes, std::uint64_t written);

 private:
  Upkeep& upkeep_;
  std::uint64_t purged_at_tick_ = 0;
  Instant last_purge_ = Instant::min();

  // None at first, since an earlier run may have stopped before it had reclaimed.
  std::optional<std::uint64_t> purged_at_reclaim_;
  std::uint64_t written_at_reclaim_ = 0;
  std::uint64_t overhead_ = 0;  // What the last reclaim left beyond the live bytes.
  bool failed_ = false;
  std::optional<Instant> due_since_;
  Instant next_reclaim_ = Instant::min();
};

}  // namespace gyre
