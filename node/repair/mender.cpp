#include "node/repair/mender.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

namespace gyre {
namespace {

// Then other spans get their turn.
constexpr unsigned kMostMendFailures = 6;

constexpr Duration kBetweenTurns = 100ms;

}  // namespace

void Mender::on_loss(const Loss& loss) {
  if (std::exchange(last_cause_, loss.cause) != loss.cause) {
    sync_.context.runtime.log(
        Severity::warning,
        fmt::format("damaged data: {}. This node does not answer for the keys there until it has "
                    "them again. Check its disk.",
                    absl::CHexEscape(loss.cause)));
  }
  const KeySpan span = whole_tokens(loss.span);
  losses_.push_back({loss.number, span});
  sync_.shards.doubt(span);
  stuck_.remove(span);
  if (uncaching_.empty()) {
    sync_.context.runtime.defer([this] { sync_.shards.uncache(std::exchange(uncaching_, {})); });
  }
  uncaching_.add(span);
  restart();
}

void Mender::restart() {
  scope_.reset();
  pull_.reset();
  Standing& standing = sync_.context.standing;
  if (losses_.empty() || !standing.topology) return;
  // A range that is gained later is wiped first.
  for (const auto& span : sync_.zones.spans_not_held()) {
    sync_.shards.trust(span);
    stuck_.remove(span);
  }
  sync_.shards.observe_promises();
  sync_.shards.raise_fence(standing.fresh_ballot());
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
      span_ = intersection(intersection(doubt, zone.span), {span_.end, doubt.end});
      return begin(zone);
    }
  }
  span_ = {};
  sync_.context.runtime.after(kBetweenTurns, scope_.bind([this] { next_span(); }));
}

void Mender::begin(const Zone& zone) {
  const NodeId self = sync_.context.standing.id;
  const auto needs_this_replica = [&](const std::vector<NodeId>& set) {
    return majority_of(set.size()) == set.size() && std::count(set.begin(), set.end(), self) > 0;
  };
  if (zone.replicas == std::vector{self}) {
    return sync_.context.runtime.defer(scope_.bind([this] { end_turn(); }));
  }
  if (needs_this_replica(zone.replicas) || needs_this_replica(zone.next)) {
    std::set<NodeId> all(zone.replicas.begin(), zone.replicas.end());
    all.insert(zone.next.begin(), zone.next.end());
    pull_.emplace(sync_, SyncReason::mend_from_all, Selection{span_},
                  std::vector(all.begin(), all.end()));
  } else {
    pull_.emplace(sync_, SyncReason::mend, Selection{span_}, zone.replicas);
  }
  pull_page();
}

void Mender::pull_page() {
  pull_->pull_page([this, began = sync_.context.runtime.now()](const KeySpan& synced) {
    if (!synced.empty()) {
      // A partition stays in doubt as a whole, so that another turn fetches all of it.
      const KeySpan mended{
          span_.begin, pull_->finished() ? span_.end : whole_tokens({synced.end, span_.end}).begin};
      sync_.shards.trust(mended);
      stuck_.remove(mended);
      span_.begin = std::max(span_.begin, mended.end);
    }
    if (const auto& blocked = pull_->blocked_until()) {
      span_.end = std::min(span_.end, whole_tokens({span_.begin, *blocked}).end);
    }
    if (pull_->finished() || pull_->blocked_until() ||
        pull_->failures_in_a_row() >= kMostMendFailures) {
      upkeep_.counts.repaired_records += pull_->changed_records();
      return end_turn();
    }
    upkeep_.pacer.rest(began, Pacer::Urgency::needed, scope_.bind([this] { pull_page(); }));
  });
}

void Mender::end_turn() {
  stuck_.add(span_);
  if (is_stuck() && !std::exchange(warned_of_stuck_, true)) {
    sync_.context.runtime.log(
        Severity::warning,
        "some damaged keys cannot be fetched again for now, as too few other replicas are up and "
        "whole. Start any that are down. Failing that, `gyre repair --accept-loss` has this node "
        "serve what it has left.");
  }
  next_span();
}

void Mender::forget_mended() {
  const auto mended = std::erase_if(losses_, [&](const Loss& loss) {
    if (doubts_.overlaps(loss.span)) return false;
    sync_.context.store.forget_loss(loss.number);
    return true;
  });
  if (mended > 0 && losses_.empty()) {
    last_cause_.clear();
    warned_of_stuck_ = false;
    sync_.context.runtime.log(Severity::info, "no damaged data is left");
  }
}

std::size_t Mender::accept_loss() {
  const auto spans = std::exchange(stuck_, {}).spans();
  for (const auto& span : spans) sync_.shards.trust(span);
  restart();
  return spans.size();
}

}  // namespace gyre
