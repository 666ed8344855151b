#pragma once

#include <optional>

#include "node/handoff/filler.hpp"
#include "storage/notes.hpp"

namespace gyre {

// Makes this node's data match each ring that it adopts. In a joint epoch it empties the ranges it
// gains and then fills them. In every epoch it deletes the ranges that it does not hold.
class Handoff {
 public:
  // `on_synced` runs when synced_epoch() has changed.
  Handoff(Sync& sync, HandoffMarks marks, Task on_synced);

  // Call at once on adopting a ring, also the stored one at a start.
  void on_ring_adopted();

  // Call after damage, which may have brought deleted copies back.
  void on_loss();

  Epoch synced_epoch() const { return synced_epoch_; }

  Transfer progress() const;

  // Zero is no limit.
  void set_limit(std::uint64_t bytes_per_second);

  // Tells it how the clients of another node fare.
  void hear(const Strain& strain) {
    if (!strain) return;
    fill_throttle_.hear(*strain);
    sweep_throttle_.hear(*strain);
  }

 private:
  void begin_sync();
  void finish_sync();
  void remove_old_copies();
  void save_marks_then(Task then);

  Sync& sync_;
  Context context_;
  HandoffMarks marks_;
  Epoch synced_epoch_;
  Task on_synced_;
  Throttle fill_throttle_{context_};
  Throttle sweep_throttle_{context_};
  std::optional<Sweeper> wiper_;
  std::optional<Filler> filler_;
  std::optional<Sweeper> sweeper_;  // Of old copies.
};

}  // namespace gyre
