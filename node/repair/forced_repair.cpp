#include "node/repair/forced_repair.hpp"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Of one run, in a row. With the pauses, this gives a damaged replica half a minute to mend.
constexpr unsigned kMostAuditFailures = 7;
constexpr Duration kFirstPause = 250ms;

}  // namespace

void ForcedRepair::start(std::optional<Generation> keyspace) {
  stop({});
  status_ = {.running = true};
  started_ = sync_.context.runtime.now();
  total_weight_ = 0;
  failures_ = 0;
  for (const auto& zone : sync_.zones.all()) {
    if (keyspace && zone.keyspace != keyspace) continue;
    remaining_.push_back(zone);
    total_weight_ += weight_of(zone);
  }
  next_run();
}

void ForcedRepair::on_ring_adopted() {
  if (status_.running) stop("the ring changed meanwhile; run it again once that is done");
}

double ForcedRepair::weight_of(const Zone& zone) const {
  return survey_.may_hold(zone.keyspace) ? fraction_of(zone.span) : 0;
}

std::optional<std::string> ForcedRepair::obstacle(const Zone& zone) const {
  if (zone.moving()) return "the ring is changing; run it again once that is done";
  for (const auto node : zone.replicas) {
    const NodeState* state = upkeep_.host.state_of(node);
    const auto name = state != nullptr ? absl::CHexEscape(state->address) : to_string(node);
    if (state == nullptr || state->down) {
      return fmt::format("the replica {} is down; once started, it catches up by itself", name);
    }
    // A disk with no room at all would keep even the first step waiting.
    if (failures_ == 0 && sync_.context.store.room() != Room::none) continue;
    if (state->disk_full) {
      return fmt::format("the disk of the replica {} is full; given room, it catches up by itself",
                         name);
    }
    if (state->unmendable) {
      return fmt::format(
          "the replica {} has damaged data that it cannot fetch again; see `gyre status`", name);
    }
  }
  if (failures_ < kMostAuditFailures) return std::nullopt;
  return "a replica is still mending, or does not answer; see `gyre status`, and run it again";
}

void ForcedRepair::next_run() {
  if (remaining_.empty()) {
    status_.progress = 1;
    return stop({});
  }
  if (auto cause = obstacle(remaining_.back())) return stop(std::move(*cause));
  survey_.tally(
      {.span = remaining_.back().span, .scanned_since = started_, .most_bytes = kRunBytes},
      scope_.bind([this](const KeySpan& span, const Tally& tally) { compare(span, tally.bytes); }));
}

void ForcedRepair::compare(const KeySpan& span, std::uint64_t bytes) {
  const Duration pause = kFirstPause * (1U << failures_);
  comparison_.emplace(upkeep_,
                      Comparison::Plan{.span = span,
                                       .replicas = remaining_.back().replicas,
                                       .scanned_since = started_,
                                       .urgency = Pacer::Urgency::needed,
                                       .patience = 4 * pause},
                      [this, span, bytes, pause](Comparison::Result result) {
                        status_.differing_records += result.differing_records;
                        if (!result.completed) {
                          ++failures_;
                          return sync_.context.runtime.after(pause,
                                                             scope_.bind([this] { next_run(); }));
                        }
                        status_.compared_bytes += bytes;
                        advance_past(span);
                      });
}

void ForcedRepair::advance_past(const KeySpan& span) {
  failures_ = 0;
  Zone& zone = remaining_.back();
  if (total_weight_ > 0) {
    const double share = weight_of({zone.keyspace, span}) / total_weight_;
    status_.progress = std::min(status_.progress + share, 1.0);
  }
  zone.span.begin = span.end;
  if (zone.span.empty()) remaining_.pop_back();
  next_run();
}

void ForcedRepair::stop(std::string error) {
  status_.running = false;
  status_.error = std::move(error);
  remaining_.clear();
  scope_.reset();
  comparison_.reset();
}

}  // namespace gyre
