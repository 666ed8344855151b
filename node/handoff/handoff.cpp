#include "node/handoff/handoff.hpp"

#include <fmt/format.h>

#include <utility>

#include "node/handoff/sweeper.hpp"

namespace gyre {

Handoff::Handoff(const Context& context, Shard& shard, HandoffMarks marks, Task on_synced)
    : context_(context),
      shard_(shard),
      source_(context),
      marks_(marks),
      synced_epoch_(marks.synced),
      on_synced_(std::move(on_synced)) {}

void Handoff::on_ring_adopted() {
  Standing& standing = context_.standing;
  pulls_ = {};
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
  sweep_away(context_, shard_.partitions, stretches_gained(*standing.topology, standing.number),
             [this] {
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
  for (std::uint32_t slot = 0; slot < pulls_.size(); ++slot) pull_next(slot);
}

void Handoff::pull_next(std::uint32_t slot) {
  pulls_[slot].reset();
  if (started_ == stretches_.size()) return;
  pulls_[slot] =
      std::make_shared<RangePull>(context_, shard_, slot, stretches_[started_++], [this, slot] {
        pull_next(slot);
        ++finished_;
        context_.runtime.log(Severity::debug,
                             fmt::format("synced {} of {} ranges", finished_, stretches_.size()));
        if (finished_ == stretches_.size()) finish_sync();
      });
  pulls_[slot]->fetch_page();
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
  const Standing& standing = context_.standing;
  sweep_away(context_, shard_.partitions, stretches_not_held(*standing.topology, standing.number),
             [] {});
}

void Handoff::save_marks_then(Task then) {
  context_.store.when_synced(save(context_.store, marks_), [this, epoch = context_.standing.epoch(),
                                                            then = std::move(then)]() mutable {
    if (epoch == context_.standing.epoch()) then();
  });
}

void Handoff::receive(NodeId from, SyncMessage& message) {
  if (const auto* fetch = std::get_if<Fetch>(&message)) return source_.receive(from, *fetch);
  auto& page = std::get<Page>(message);
  if (page.id.slot >= pulls_.size()) return;
  if (const auto pull = pulls_[page.id.slot]) pull->receive(from, page);
}

double Handoff::progress() const {
  if (synced_epoch_ == context_.standing.epoch()) return 1;
  // The last step is saving the mark.
  return static_cast<double>(finished_) / static_cast<double>(stretches_.size() + 1);
}

}  // namespace gyre
