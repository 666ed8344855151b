#include "node/handoff/handoff.hpp"

#include <fmt/format.h>

#include <utility>

namespace gyre {

Handoff::Handoff(Sync& sync, HandoffMarks marks, Task on_synced)
    : sync_(sync),
      context_(sync.context),
      marks_(marks),
      synced_epoch_(marks.synced),
      on_synced_(std::move(on_synced)) {}

void Handoff::on_ring_adopted() {
  Standing& standing = context_.standing;
  for (auto& pull : pulls_) pull.reset();
  sweeper_.reset();
  removing_old_copies_ = false;
  stretches_.clear();
  started_ = finished_ = 0;
  standing.gains_wiped = marks_.wiped == standing.epoch();
  if (standing.topology->member(standing.id) == nullptr) return;
  if (!standing.topology->ring().joint || marks_.synced == standing.epoch()) {
    return remove_old_copies();
  }
  if (standing.gains_wiped) return begin_sync();

  // What is left there from an earlier time may be older than a deletion. The mark is synced before
  // the ranges open, or a restart would wipe what they had accepted.
  sweeper_.emplace(sync_, sync_.zones.spans_gained(), [this](const KeySpan&) {
    marks_.wiped = context_.standing.epoch();
    save_marks_then([this] {
      context_.standing.gains_wiped = true;
      begin_sync();
    });
  });
}

void Handoff::begin_sync() {
  stretches_ = stretches_to_sync(*context_.standing.topology, context_.standing.number);
  if (stretches_.empty()) return finish_sync();
  // Spreads the work over the sources, and the empty keyspaces over the progress figure.
  context_.runtime.random().shuffle(stretches_);
  for (auto& pull : pulls_) pull_next(pull);
}

void Handoff::pull_next(std::optional<Pull>& pull) {
  pull.reset();
  if (started_ == stretches_.size()) return;
  const Stretch& stretch = stretches_[started_++];
  pull.emplace(sync_, SyncReason::handoff, Selection{stretch.span}, stretch.sources);
  continue_pull(pull);
}

void Handoff::continue_pull(std::optional<Pull>& pull) {
  pull->pull_page([this, &pull](const KeySpan&) {
    if (!pull->finished()) return continue_pull(pull);
    pull_next(pull);
    ++finished_;
    context_.runtime.log(Severity::debug,
                         fmt::format("synced {} of {} ranges", finished_, stretches_.size()));
    if (finished_ == stretches_.size()) finish_sync();
  });
}

void Handoff::finish_sync() {
  marks_.synced = context_.standing.epoch();
  save_marks_then([this] {
    synced_epoch_ = marks_.synced;
    on_synced_();
    remove_old_copies();
  });
}

void Handoff::remove_old_copies() {
  removing_old_copies_ = true;
  sweeper_.emplace(sync_, sync_.zones.spans_not_held(), [this](const KeySpan& erased) {
    if (!erased.empty()) context_.store.reclaim(erased, [](const DiskError&) {});
  });
}

void Handoff::on_loss() {
  if (removing_old_copies_) remove_old_copies();
}

void Handoff::save_marks_then(Task then) {
  context_.store.when_synced(save(context_.store, marks_), [this, epoch = context_.standing.epoch(),
                                                            then = std::move(then)]() mutable {
    if (epoch == context_.standing.epoch()) then();
  });
}

Transfer Handoff::progress() const {
  const Epoch epoch = context_.standing.epoch();
  if (synced_epoch_ == epoch) return {.epoch = epoch, .permille = 1000};
  // The last step is saving the mark.
  return {.epoch = epoch,
          .permille = static_cast<std::uint32_t>(1000 * finished_ / (stretches_.size() + 1))};
}

}  // namespace gyre
