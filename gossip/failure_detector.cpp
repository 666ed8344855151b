#include "gossip/failure_detector.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gyre {
namespace {

// The weight of the newest gap in the moving averages.
constexpr double kSmoothing = 0.05;

double micros(Duration duration) {
  return static_cast<double>(duration.count());
}

}  // namespace

FailureDetector::Findings FailureDetector::review(const std::vector<NodeId>& wanted, Instant now) {
  advance(now);
  std::erase_if(watches_, [&](const auto& entry) {
    return entry.second.unanswered == 0 && std::ranges::find(wanted, entry.first) == wanted.end();
  });
  for (const NodeId id : wanted) {
    watches_.try_emplace(id, Watch{.last_heard = awake_, .mean_gap = micros(settings_.interval)});
  }

  Findings findings;
  for (auto& [id, watch] : watches_) {
    if (!watch.suspected_at && is_suspect(watch)) watch.suspected_at = awake_;
    if (awake_ - watch.suspected_at.value_or(awake_) >= settings_.second_opinion) {
      findings.dead.push_back(id);
      continue;
    }
    if (watch.suspected_at) findings.suspects.push_back(id);
    findings.watched.push_back(id);
    ++watch.unanswered;
  }
  for (const NodeId id : findings.dead) forget(id);
  return findings;
}

void FailureDetector::heard(NodeId id, Instant now) {
  advance(now);
  const auto found = watches_.find(id);
  if (found == watches_.end()) return;
  Watch& watch = found->second;

  // Extra answers within one round say nothing about the rhythm.
  const double error =
      micros(std::max(awake_ - watch.last_heard, settings_.interval)) - watch.mean_gap;
  watch.mean_gap += kSmoothing * error;
  watch.gap_variance = (1 - kSmoothing) * (watch.gap_variance + kSmoothing * error * error);

  watch.last_heard = awake_;
  watch.suspected_at.reset();
  watch.unanswered = 0;
}

bool FailureDetector::is_late(NodeId id) const {
  const auto found = watches_.find(id);
  return found != watches_.end() && found->second.unanswered >= 2;
}

void FailureDetector::advance(Instant now) {
  // Rounds come every interval, so a longer gap is this node's own pause.
  awake_ += std::min(now - last_awake_.value_or(now), settings_.interval * 3 / 2);
  last_awake_ = now;
}

bool FailureDetector::is_suspect(const Watch& watch) const {
  const Duration silence = awake_ - watch.last_heard;
  if (silence >= settings_.longest_silence) return true;
  const double deviation =
      std::max(std::sqrt(watch.gap_variance), micros(settings_.least_deviation));
  const double odds_of_longer_gap =
      std::erfc((micros(silence) - watch.mean_gap) / (deviation * std::numbers::sqrt2)) / 2;
  return -std::log10(odds_of_longer_gap) >= settings_.phi_threshold;
}

}  // namespace gyre
