#include "node/repair/auditor.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace gyre {
namespace {

// Lets writes reach all replicas, and hints be delivered, before anything is compared.
constexpr Duration kSettling = 1s;

// How much longer each further replica of a zone waits, and how long any can be put off.
constexpr Duration kStepInAfter = 1500ms;
constexpr Duration kLongestDelay = 15s;

// Under load a longer run would rarely be the same on all replicas.
constexpr std::uint64_t kBusyRunBytes = std::uint64_t{128} << 10U;

// The scrub reads everything again, at about this rate, but not more often than this.
constexpr std::uint64_t kScrubBytesPerSecond = std::uint64_t{1} << 20U;
constexpr Duration kLeastScrubPeriod = 1h;

constexpr Duration kFirstPatience = 1s;
constexpr unsigned kMostFailedComparisons = 2;
constexpr unsigned kMostDoublings = 4;

Duration doubled(Duration first, unsigned times) {
  return first * (1U << std::min(times, kMostDoublings));
}

}  // namespace

void Auditor::on_ring_adopted() {
  scope_.reset();
  chores_.reset();
  comparison_.reset();
  running_ = false;
  last_question_.clear();
  // A debt keeps its age, or frequent flushes of one keyspace would put off the audits of all.
  const auto earlier = std::exchange(accounts_, {});
  auto same = earlier.begin();
  for (const auto& zone : sync_.zones.all()) {
    Account& account = accounts_.emplace_back(Account{&zone, zone.span});
    while (same != earlier.end() && same->span.begin < zone.span.begin) ++same;
    if (same != earlier.end() && same->span == zone.span) account.owing_since = same->owing_since;
  }
}

void Auditor::tick() {
  if (!survey_.ready()) return;
  const auto stored = live_bytes().value_or(0);
  survey_.fit_leaves_to(stored);
  scrub_period_ =
      std::max<Duration>(kLeastScrubPeriod, std::chrono::seconds(stored / kScrubBytesPerSecond));
  for (auto& account : accounts_) {
    if (account.pass.remaining.empty()) review(account);
  }
  if (!running_) next_run();
}

void Auditor::review(Account& account) {
  const Zone& zone = *account.zone;
  // Replicas that do have records there were written to, and so owe the audit.
  if (!survey_.may_hold(zone.keyspace)) {
    account.size = {0, survey_.written_bytes()};
    return;
  }
  if (zone.moving() || sync_.shards.doubts().overlaps(zone.span)) return;
  if (update_presence(account)) {
    account.setbacks = 0;
    account.not_before = Instant::min();
  }
  const auto owed = survey_.leaves().first_owed(zone.span, standard_for(account));
  if (owed.span.empty()) {
    account.owing_since.reset();
    account.setbacks = 0;
    account.size = {owed.bytes_before, survey_.written_bytes()};
    return;
  }
  const Instant now = sync_.context.runtime.now();
  if (!account.owing_since) account.owing_since = now;
  if (now < account.not_before || now < turn_of(account)) return;
  survey_.coalesce(zone.span);
  account.pass = {zone.span, {0, survey_.written_bytes()}};
}

bool Auditor::update_presence(Account& account) {
  const NodeId self = sync_.context.standing.id;
  const bool has_room = sync_.context.store.room() == Room::ample;
  const auto before = std::pair(account.present.size(), std::exchange(account.mask, 0));
  account.present.clear();
  account.comparable.clear();
  ReplicaMask bit = 1;
  for (const auto node : account.zone->replicas) {
    const NodeState* state = upkeep_.host.state_of(node);
    if (node == self || (upkeep_.is_up(node) && !state->mending)) {
      account.present.push_back(node);
      if (node == self || (has_room && !state->disk_full)) {
        account.comparable.push_back(node);
        account.mask |= bit;
      }
    }
    bit = std::rotl(bit, 1);
  }
  // The one that has gone may have pledged to audit.
  if (account.present.size() < before.first) survey_.leaves().mark_uncompared(account.zone->span);
  return before != std::pair(account.present.size(), account.mask);
}

Instant Auditor::turn_of(const Account& account) const {
  const Instant since = account.owing_since.value();
  Instant quiet_since = std::max(since, upkeep_.last_hint_traffic);
  Duration wait = kSettling;
  for (const auto node : account.present) {
    if (node == sync_.context.standing.id) break;
    wait += kStepInAfter;
    if (const auto asked = last_question_.find(node); asked != last_question_.end()) {
      quiet_since = std::max(quiet_since, asked->second);
    }
  }
  return std::min(quiet_since + wait, since + kLongestDelay);
}

Standard Auditor::standard_for(const Account& account) const {
  Standard standard{sync_.context.runtime.now() - scrub_period_, account.mask};
  const auto replicas = account.zone->replicas.size();
  if (account.present.size() >= majority_of(replicas)) {
    standard.deadline.now = upkeep_.host.cluster_time().value_or(WallTime());
  }
  const auto counter = sync_.context.standing.counter();
  const auto grace = static_cast<std::uint64_t>(upkeep_.tombstone_grace.count());
  if (account.present.size() == replicas && counter > grace) {
    standard.deadline.dead_before = counter - grace;
  }
  return standard;
}

void Auditor::next_run() {
  chores_.reset();
  comparison_.reset();
  for (std::size_t tried = 0; tried < accounts_.size(); ++tried) {
    Account& account = accounts_[++turn_ % accounts_.size()];
    if (!account.pass.remaining.empty() && begin_run(account)) return;
  }
  running_ = false;
}

bool Auditor::begin_run(Account& account) {
  auto& pass = account.pass;
  update_presence(account);
  const Standard standard = standard_for(account);
  const auto owed = survey_.leaves().first_owed(pass.remaining, standard);
  pass.size.bytes += owed.bytes_before;
  if (sync_.shards.doubts().overlaps(account.zone->span)) {
    account.pass = {};
    return false;
  }
  if (owed.span.empty()) {
    end_pass(account);
    return false;
  }
  running_ = true;
  urgency_ = std::exchange(pass.urgency, Pacer::Urgency::routine);
  if (urgency_ == Pacer::Urgency::routine && owed.only_old) urgency_ = Pacer::Urgency::scrub;
  const bool busy = urgency_ == Pacer::Urgency::scrub ||
                    (urgency_ != Pacer::Urgency::pressing && upkeep_.pacer.load() > 0.5);
  survey_.tally({.span = owed.span,
                 .scanned_since = standard.scanned_since,
                 .most_bytes = busy ? kBusyRunBytes : kRunBytes},
                scope_.bind([this, &account, began = sync_.context.runtime.now()](
                                const KeySpan& span, const Tally& tally) {
                  upkeep_.pacer.rest(began, urgency_, scope_.bind([this, &account, span, tally] {
                    do_chores(account, span, tally);
                  }));
                }));
  return true;
}

void Auditor::do_chores(Account& account, const KeySpan& span, const Tally& tally) {
  account.pass.size.bytes += tally.bytes;
  const Deadline deadline = standard_for(account).deadline;
  if (!deadline.is_due(tally.due)) return compare(account, span, tally.summary);
  chores_.emplace(upkeep_, span, account.zone->replicas, deadline,
                  [this, &account, span, own = tally.summary](Chores::Result result) {
                    account.pass.set_back = account.pass.set_back || !result.completed;
                    account.pass.urgency = result.urgency;
                    // The span has changed, so the next pass compares it anyway.
                    if (result.completed && result.urgency == Pacer::Urgency::pressing) {
                      return end_run(account, span);
                    }
                    urgency_ = std::max(urgency_, result.urgency);
                    compare(account, span, own);
                  });
}

void Auditor::compare(Account& account, const KeySpan& span, const Summary& own) {
  // The rest of the pass still does its chores.
  if (account.pass.failed_comparisons >= kMostFailedComparisons) return end_run(account, span);
  const Pledge pledge{own, account.mask};
  auto conclude = [this, &account, span, pledge](Comparison::Result result) {
    Leaves& leaves = survey_.leaves();
    if (!result.completed || !result.equal) {
      leaves.mark_uncompared(span);
    } else if (leaves.sum(span) == result.summary) {
      leaves.mark_compared(span, pledge.among);
    }
    account.pass.failed_comparisons += result.completed ? 0 : 1;
    if (result.differing_records > 0) account.pass.urgency = Pacer::Urgency::needed;
    end_run(account, span);
  };
  comparison_.emplace(upkeep_,
                      Comparison::Plan{.span = span,
                                       .replicas = account.comparable,
                                       .scanned_since = standard_for(account).scanned_since,
                                       .urgency = urgency_,
                                       .patience = doubled(kFirstPatience, account.setbacks),
                                       .pledge = pledge},
                      conclude);
}

void Auditor::end_run(Account& account, const KeySpan& span) {
  account.pass.remaining.begin = span.end;
  if (account.pass.remaining.empty()) end_pass(account);
  next_run();
}

void Auditor::end_pass(Account& account) {
  const auto pass = std::exchange(account.pass, {});
  account.owing_since.reset();
  account.size = pass.size;
  if (pass.set_back || pass.failed_comparisons > 0) {
    account.not_before = sync_.context.runtime.now() + doubled(kSettling, account.setbacks++);
  } else {
    account.setbacks = 0;
  }
}

std::optional<std::uint64_t> Auditor::live_bytes() const {
  if (accounts_.empty()) return std::nullopt;
  std::uint64_t bytes = 0;
  std::uint64_t written = survey_.written_bytes();
  for (const auto& account : accounts_) {
    if (!account.size) return std::nullopt;
    bytes += account.size->bytes;
    written = std::min(written, account.size->written);
  }
  return bytes + survey_.written_bytes() - written;
}

}  // namespace gyre
