#include "node/repair/mender.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <utility>

namespace gyre {
namespace {

// Then other spans get their turn.
constexpr unsigned kMostFailures = 6;

constexpr Duration kBetweenTurns = 100ms;

}  // namespace

void Mender::on_loss(const Loss& loss) {
  sync_.context.runtime.log(
      Severity::warning,
      fmt::format("damaged data: {}. This node does not answer for the keys there until it has "
                  "fetched them from the other replicas. Check its disk.",
                  absl::CHexEscape(loss.cause)));
  const KeySpan span = whole_tokens(loss.span);
  losses_.push_back({loss.number, span});
  doubts_.add(span);
  sync_.shard.partitions.uncache(span);
  restart();
}

void Mender::restart() {
  scope_.reset();
  pull_.reset();
  Standing& standing = sync_.context.standing;
  if (losses_.empty() || !standing.topology) return;
  // A range that is gained later is wiped first.
  for (const auto& span : sync_.zones.spans_not_held()) doubts_.remove(span);
  sync_.shard.replica.raise_fence(standing.fresh_ballot());
  span_ = {};
  sync_.context.runtime.defer(scope_.bind([this] { next_span(); }));
}

void Mender::next_span() {
  pull_.reset();
  forget_mended();
  if (doubts_.empty()) return;
  for (const auto& zone : sync_.zones.all()) {
    if (zone.span.end <= span_.end || (zone.gained && !sync_.context.standing.gains_wiped))
      continue;
    for (const auto& doubt : doubts_.spans()) {
      if (doubt.end <= span_.end || !doubt.overlaps(zone.span)) continue;
      span_ = intersection(doubt, zone.span);
      pull_.emplace(sync_, SyncReason::mend, Selection{span_}, zone.replicas);
      return pull_page();
    }
  }
  span_ = {};
  sync_.context.runtime.after(kBetweenTurns, scope_.bind([this] { next_span(); }));
}

void Mender::pull_page() {
  pull_->pull_page([this, began = sync_.context.runtime.now()](const KeySpan& synced) {
    if (pull_->finished() || pull_->failures_in_a_row() >= kMostFailures) {
      if (pull_->finished()) doubts_.remove(span_);
      upkeep_.counts.repaired_records += pull_->changed_records();
      return next_span();
    }
    // A partition stays in doubt as a whole, so that another attempt fetches all of it.
    if (!synced.empty()) doubts_.remove({span_.begin, whole_tokens({synced.end, span_.end}).begin});
    upkeep_.pacer.rest(began, Pacer::Urgency::needed, scope_.bind([this] { pull_page(); }));
  });
}

void Mender::forget_mended() {
  const auto mended = std::erase_if(losses_, [&](const Loss& loss) {
    if (doubts_.overlaps(loss.span)) return false;
    sync_.context.store.forget_loss(loss.number);
    return true;
  });
  if (mended > 0 && losses_.empty()) {
    sync_.context.runtime.log(Severity::info, "no damaged data is left");
  }
}

std::size_t Mender::accept_loss() {
  scope_.reset();
  pull_.reset();
  const auto spans = doubts_.spans().size();
  doubts_.remove(span_of_all_data());
  forget_mended();
  return spans;
}

}  // namespace gyre
