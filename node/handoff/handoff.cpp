#include "node/handoff/handoff.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Deleting sends nothing, so a low limit does not hold it back. It does yield to clients.
constexpr std::uint64_t kLeastSweepCeiling = std::uint64_t{256} << 20U;

}  // namespace

Handoff::Handoff(Sync& sync, HandoffMarks marks, Task on_synced)
    : sync_(sync),
      context_(sync.context),
      marks_(marks),
      synced_epoch_(marks.synced),
      on_synced_(std::move(on_synced)) {}

void Handoff::on_ring_adopted() {
  Standing& standing = context_.standing;
  filler_.reset();
  wiper_.reset();
  sweeper_.reset();
  fill_throttle_.reset();
  sweep_throttle_.reset();
  sync_.shards.set_moving(standing.topology->ring().joint);
  if (marks_.wiped > marks_.synced && marks_.wiped != standing.stage()) {
    context_.store.erase(kCheckpointKey);
  }
  standing.gains_wiped = marks_.wiped == standing.stage();
  if (standing.topology->member(standing.id) == nullptr) return;
  // Also while it fills, for which it may need their room.
  remove_old_copies();
  if (!standing.topology->ring().joint || marks_.synced == standing.stage()) return;
  if (standing.gains_wiped) return begin_sync();

  // What is left there from an earlier time may be older than a deletion. The mark is synced before
  // the ranges open, or a restart would wipe what they had accepted.
  wiper_.emplace(sync_, sync_.zones.spans_gained(), [this](const KeySpan&) {
    marks_.wiped = context_.standing.stage();
    save_marks_then([this] {
      context_.standing.gains_wiped = true;
      sync_.shards.share_standing();
      begin_sync();
    });
  });
}

void Handoff::begin_sync() {
  filler_.emplace(sync_, fill_throttle_, [this] { finish_sync(); });
}

void Handoff::finish_sync() {
  marks_.synced = context_.standing.stage();
  context_.store.erase(kCheckpointKey);
  save_marks_then([this] {
    synced_epoch_ = marks_.synced;
    on_synced_();
  });
}

void Handoff::remove_old_copies() {
  sweeper_.emplace(
      sync_, sync_.zones.spans_not_held(),
      [this](const KeySpan& erased) {
        sync_.shards.set_moving(context_.standing.topology->ring().joint);
        if (!erased.empty()) context_.store.reclaim(erased, [](const DiskError&) {});
      },
      [this](std::size_t erased_bytes, Callback<std::size_t> go) {
        sync_.shards.set_moving(true);
        sweep_throttle_.charge(erased_bytes);
        sweep_throttle_.when_free(
            [this, go = std::move(go)]() mutable { go(sweep_throttle_.page_bytes()); });
      });
}

void Handoff::set_limit(std::uint64_t bytes_per_second) {
  sync_.handing_over.set(bytes_per_second);
  fill_throttle_.set_ceiling(bytes_per_second);
  sweep_throttle_.set_ceiling(
      bytes_per_second == 0 ? 0 : std::max(bytes_per_second, kLeastSweepCeiling));
}

void Handoff::on_loss() {
  if (sweeper_) remove_old_copies();
}

void Handoff::save_marks_then(Task then) {
  context_.store.when_synced(save(context_.store, marks_), [this, epoch = context_.standing.stage(),
                                                            then = std::move(then)]() mutable {
    if (epoch == context_.standing.stage()) then();
  });
}

Transfer Handoff::progress() const {
  const Epoch epoch = context_.standing.stage();
  Transfer transfer = filler_ ? filler_->progress() : Transfer{.epoch = epoch};
  if (synced_epoch_ == epoch) {
    return {.epoch = epoch, .permille = 1000, .received_bytes = transfer.received_bytes};
  }
  // Then even the wipe waits, and a pull cannot tell why.
  if (context_.store.room() == Room::none && context_.standing.topology &&
      context_.standing.topology->ring().joint) {
    transfer.stall = Stall::disk_full;
    transfer.stalled_on = context_.standing.id;
  }
  return transfer;
}

}  // namespace gyre
