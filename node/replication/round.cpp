#include "node/replication/round.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "node/replication/partitions.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

// A batch takes no further operation beyond these.
constexpr std::size_t kBatchOperations = 4096;
constexpr std::size_t kBatchBytes = std::size_t{4} << 20U;

// A snapshot, of a head and rows, must fit in a frame.
constexpr std::size_t kMostHeadBytes = std::size_t{144} << 20U;
static_assert(kMostHeadBytes <= kMostRowBytes, "a round must be able to fetch what it carries");
static_assert(kMostHeadBytes + kMostRowBytes < kMaxFrameBytes);

// Work is estimated in bytes. Any row costs this much to look up and merge.
constexpr std::size_t kRowBytes = 200;

// Each level of a collection's tree takes one. After so many, a batch ends before the first
// operation that lacks a row.
constexpr unsigned kMostFurtherFetches = 6;

// A batch that lacks rows takes no further operation beyond these. It runs once for each fetch, and
// must not outlast its turn.
constexpr std::size_t kMostScoutedBytes = std::size_t{256} << 10U;
constexpr std::size_t kMostScoutedOperations = 384;

// More than an Accept takes beside its head and key.
constexpr std::size_t kAcceptBytes = 128;

// A head that lists more applied changes than this is worth a round to drop them.
constexpr std::size_t kMostDroppedLazily = 256;

// A replica that lacks a head this young is most likely about to get it.
constexpr std::uint64_t kYoungCounters = Duration(10 * kLeisure).count();

std::vector<std::string> changed_rows(const Head& head) {
  std::vector<std::string> names;
  names.reserve(head.changes.size());
  for (const auto& change : head.changes) names.push_back(change.name);
  return names;
}

Wants& wants_of(Message& message) {
  auto& request = std::get<ReplicaRequest>(message);
  auto* read = std::get_if<Read>(&request);
  return read != nullptr ? read->wants : std::get<Prepare>(request).wants;
}

}  // namespace

Round::Round(const ThreadContext& context, RoundHost& host, std::uint32_t slot)
    : context_(context), host_(host), id_{slot} {}

void Round::assign(PartitionKey partition) {
  partition_ = std::move(partition);
  most_operations_ = kBatchOperations;
}

Round::Extent Round::next_batch() const {
  Extent batch;
  while (batch.operations < std::min(queue_.size(), most_operations_) &&
         batch.bytes <= kBatchBytes) {
    batch.bytes += queue_[batch.operations++].operation->size();
  }
  return batch;
}

// How many operations at the front of the queue may grow the data, or how many may not.
std::size_t Round::leading(bool growing) const {
  const auto end = std::find_if(queue_.begin(), queue_.end(), [&](const Queued& queued) {
    return (queued.operation->effect() == Effect::grows) != growing;
  });
  return static_cast<std::size_t>(end - queue_.begin());
}

void Round::begin() {
  began_ = context_.runtime.lately();
  batch_ = next_batch();
  bool writes = false;
  grows_ = watches_ = false;
  for (const auto& queued : std::span(queue_).first(batch_.operations)) {
    const Effect effect = queued.operation->effect();
    writes = writes || (effect != Effect::reads && effect != Effect::watches);
    grows_ = grows_ || effect == Effect::grows;
    watches_ = watches_ || effect == Effect::watches;
    queued.operation->name_rows(rows_);
  }
  std::sort(rows_.begin(), rows_.end());
  rows_.erase(std::unique(rows_.begin(), rows_.end()), rows_.end());
  look(writes ? Phase::preparing : Phase::reading);
}

std::size_t Round::bytes_to_fetch() const {
  return std::min(rows_.size() * kRowBytes + missing_bytes_, kMostRowBytes);
}

Message Round::request_to_look(std::vector<std::string> rows, Wants wants) const {
  if (phase_ == Phase::reading) {
    return ReplicaRequest(Read{id_, partition_, epoch_, std::move(rows), wants});
  }
  return ReplicaRequest(Prepare{id_, partition_, ballot_, std::move(rows),
                                batch_.bytes + bytes_to_fetch(), grows_, wants});
}

void Round::look(Phase phase) {
  if (context_.standing.topology->keyspace(partition_.keyspace()) == nullptr) {
    return abandon(queue_.size(), Outcome::not_applied, "its keyspace was flushed meanwhile");
  }
  keep_further_names();
  open_request(phase, bytes_to_fetch());
  if (phase == Phase::preparing) ballot_ = context_.standing.fresh_ballot();
  request_ = request_to_look(rows_, {.news = watches_});
  expects_news_ = watches_;
  queued_before_ = queue_.size();
  quorum_ = replicas();
  if (retries_ > 0) return quorum_.ask_all(context_.messenger, request_);
  Wants& wants = wants_of(request_);
  quorum_.ask_fewest(context_.messenger, [&](NodeId replica) {
    context_.messenger.send(replica, request_);
    wants.witness = true;
  });
  wants.witness = false;
}

void Round::receive(NodeId from, Snapshot& snapshot) {
  if (phase_ != Phase::reading && phase_ != Phase::preparing) return;
  if (!further_rows_.empty()) return receive_further_rows(from, snapshot);
  if (snapshot.rows.size() != rows_.size() || !quorum_.grant(from)) return;
  expect_work(2 * snapshot.head.size());
  snapshots_.push_back(std::move(snapshot));
  senders_.push_back(from);
  if (!quorum_.reached() || ask_in_place_of_laggards()) return;
  // The replica that was asked in full is silent, or has missed a write.
  if (highest_of(snapshots_).withholds_head()) return retry();
  on_snapshots();
}

void Round::on_snapshots() {
  Merged merged;
  if (!merge(snapshots_, rows_, merged)) {
    return abandon(queue_.size(), Outcome::rejected, "the key's stored data is damaged");
  }
  hint_missed_rows(merged);
  phase_ == Phase::reading ? on_read(merged) : on_prepared(merged);
}

// A read needs any majority that agrees. If a replica has yet to get a write at leisure, the ones
// that were not asked have it, and asking them is much cheaper than a round.
bool Round::ask_in_place_of_laggards() {
  if (phase_ != Phase::reading || retries_ > 0 || replaced_laggards_) return false;
  const auto version_of = [](const Snapshot& snapshot) { return snapshot.head.version; };
  const auto [lowest, highest] = std::ranges::minmax_element(snapshots_, {}, version_of);
  const Ballot newest = highest->head.version;
  if (lowest->head.version == newest ||
      newest.counter + kYoungCounters < context_.standing.counter()) {
    return false;
  }
  Quorum others = quorum_;
  for (std::size_t i = 0; i < snapshots_.size(); ++i) {
    if (snapshots_[i].head.version != newest) others.set_aside(senders_[i]);
  }
  if (others.reached() || !others.likely(context_.messenger)) return false;
  for (auto i = std::ssize(snapshots_) - 1; i >= 0; --i) {
    if (snapshots_[i].head.version == newest) continue;
    snapshots_.erase(snapshots_.begin() + i);
    senders_.erase(senders_.begin() + i);
  }
  replaced_laggards_ = true;
  quorum_ = std::move(others);
  quorum_.ask_all(context_.messenger, request_);
  return true;
}

// Read repair. A round mends heads that differ, but rows are only merged on the way.
void Round::hint_missed_rows(const Merged& merged) {
  for (std::size_t replica = 0; replica < snapshots_.size(); ++replica) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (!has_missed(merged, rows_[i], snapshots_[replica].rows[i])) continue;
      host_.stragglers().report(senders_[replica], partition_.row_key(rows_[i]));
    }
  }
}

void Round::on_read(const Merged& merged) {
  // Replicas that differ have a write under way or missed one. A round settles either.
  if (!merged.chosen || merged.maybe_purged || merged.dropped > kMostDroppedLazily)
    return look(Phase::preparing);
  auto execution = execute(merged, queued_before_);
  if (!execution.draft.missing_rows().empty()) return fetch_too(execution);
  if (!execution.writers.empty()) return look(Phase::preparing);
  commit(merged.version, changed_rows(merged.head), false);
  conclude(std::move(execution.results));
}

void Round::on_prepared(const Merged& merged) {
  // An attempt stays in one epoch: its Accept must go to the sets that it prepared.
  if (ballot_.epoch != context_.standing.epoch()) return retry();

  const auto& applied = merged.head.applied;
  for (const auto& attempt : sent_) {
    if (std::find(applied.begin(), applied.end(), attempt.ballot) == applied.end()) continue;
    // That attempt is part of this head. Make sure of the head, and answer as the attempt did.
    return propose(
        merged, {Draft(merged, host_.cluster_time(), context_.runtime.random()), attempt.results});
  }
  if (!sent_.empty() && sent_.front().ballot <= merged.head.forgot) {
    return abandon(0, Outcome::not_applied, "it was retried for so long that its trace is gone");
  }

  // Operations that arrived while the Prepare waited for its turn join the batch.
  auto execution = execute(merged, grows_ ? queue_.size() : leading(false));
  if (!execution.draft.missing_rows().empty()) return fetch_too(execution);
  const auto batch = std::span(queue_).first(execution.results.size());
  const bool settles = std::any_of(batch.begin(), batch.end(), [](const Queued& queued) {
    return queued.operation->effect() == Effect::settles;
  });
  // If this batch has sent changes, only a new head keeps them from being chosen later.
  if (!execution.writers.empty() || !merged.chosen || !sent_.empty() || settles ||
      merged.dropped > kMostDroppedLazily) {
    return propose(merged, std::move(execution));
  }
  execution.results.resize(std::min(execution.results.size(), queued_before_));
  conclude(std::move(execution.results));
}

// Runs up to `most` operations. Past one that misses a row it runs the others only to learn what
// they will need, so that one fetch serves them all.
Round::Execution Round::execute(const Merged& merged, std::size_t most) {
  Execution execution{Draft(merged, host_.cluster_time(), context_.runtime.random())};
  Draft& draft = execution.draft;
  most = std::min({most, most_operations_, scouted_ > 0 ? scouted_ : most});
  std::size_t result_bytes = 0;
  for (std::size_t i = 0; i < most; ++i) {
    const auto writes_before = draft.writes();
    const bool was_whole = draft.missing_rows().empty();
    draft.begin_operation(queue_[i].seed);
    execution.results.push_back(queue_[i].operation->execute(draft));
    if (i > 0 && was_whole && !draft.missing_rows().empty() &&
        (further_fetches_ >= kMostFurtherFetches || missing_bytes_ > 4 * kMostScoutedBytes)) {
      return execute(merged, i);
    }
    if (draft.writes() > writes_before) execution.writers.push_back(i);
    result_bytes += execution.results.back().size();
    if (result_bytes + draft.written_bytes() > kBatchBytes) break;
    if (!draft.missing_rows().empty() &&
        (draft.missing_bytes() > kMostScoutedBytes || i >= kMostScoutedOperations)) {
      break;
    }
  }
  return execution;
}

void Round::propose(const Merged& merged, Execution execution) {
  const Head head = execution.draft.into_head(ballot_);
  if (!execution.draft.missing_rows().empty()) return fetch_too(execution);
  std::string encoded = encode_head(head, ballot_);
  if (encoded.size() > kMostHeadBytes && !execution.writers.empty()) {
    // A round that only carries the earlier changes makes room.
    if (!merged.head.changes.empty()) return propose(merged, execute(merged, 0));
    if (execution.results.size() > 1) return propose(merged, execute(merged, 1));
    return abandon(
        1, Outcome::rejected,
        fmt::format("one command may write at most {} MiB to one hash tag", kMostHeadBytes >> 20U));
  }

  if (!execution.writers.empty()) {
    for (const auto writer : execution.writers) queue_[writer].in_doubt = true;
    sent_.push_back({ballot_, execution.results});
  }
  results_ = std::move(execution.results);
  carried_rows_ = changed_rows(head);
  // A replica that must go on to apply rows, or that lags, has no time to lose.
  const bool may_wait = retries_ == 0 && carried_rows_.empty() && merged.chosen &&
                        encoded.size() < kBulkMessageBytes && host_.allows_leisure();
  open_request(Phase::accepting, encoded.size() + carried_rows_.size() * kRowBytes);
  request_ = ReplicaRequest(
      Accept{id_, partition_, ballot_, std::move(encoded), !merged.head.changes.empty(), grows_});
  if (!may_wait) {
    quorum_.start_over();
    return quorum_.ask_all(context_.messenger, request_);
  }
  quorum_.ask_same_again(context_.messenger, request_);
  bool& at_leisure = std::get<Accept>(std::get<ReplicaRequest>(request_)).at_leisure;
  at_leisure = true;
  quorum_.ask_rest_at_leisure(context_.messenger, request_);
  at_leisure = false;
}

void Round::receive(NodeId from, const Accepted& /*accepted*/) {
  if (phase_ != Phase::accepting || !quorum_.grant(from) || !quorum_.reached()) return;
  const auto& accept = std::get<Accept>(std::get<ReplicaRequest>(request_));
  if (quorum_.rests_on_leisure() && context_.runtime.lately() >= opened_ + 2 * kLeisure) {
    host_.regret_leisure();
  }
  quorum_.for_each_not_granting(
      [&](NodeId replica) { host_.stragglers().expect(replica, id_, partition_, carried_rows_); });
  commit(ballot_, std::move(carried_rows_),
         accept.head.size() + partition_.head_key().size() + kAcceptBytes >= kBulkMessageBytes);
  conclude(std::move(results_));
}

// Nothing depends on a Commit arriving: until it does, heads carry the changes.
void Round::commit(const Ballot& chosen, std::vector<std::string> rows, bool follows_bulk) {
  if (rows.empty()) return;
  const Message commit = ReplicaRequest(Commit{partition_, chosen, std::move(rows)});
  quorum_.for_each_asked([&](NodeId replica) {
    // It must not overtake an Accept that is still on its way in the bulk lane.
    const bool trails = follows_bulk && !quorum_.has_granted(replica);
    context_.messenger.send(replica, commit, trails ? Lane::bulk : Lane::small);
  });
}

void Round::receive(NodeId from, const Refusal& refusal) {
  const bool was_further = !further_rows_.empty();
  if (phase_ == Phase::pausing || (!was_further && !quorum_.refuse(from))) return;
  context_.standing.observe(refusal.promised.counter);
  last_refusal_ = refusal.cause;
  outbid_ = outbid_ || refusal.cause == Refusal::Cause::outbid;

  if (refusal.cause == Refusal::Cause::too_large) {
    if (most_operations_ == 1) {
      return abandon(1, Outcome::rejected,
                     fmt::format("one command may read at most {} MiB from one hash tag",
                                 kMostRowBytes >> 20U));
    }
    most_operations_ = 1;
    rows_.clear();
    further_rows_.clear();
    missing_bytes_ = scouted_ = further_fetches_ = 0;
    return retry();
  }
  if (was_further) return retry();
  if (refusal.cause == Refusal::Cause::disk_full && grows_ && sent_.empty() && !outbid_ &&
      !quorum_.possible()) {
    return turn_away_growth();
  }
  // Others may still grant an outbid Prepare, but its Accept would meet the rival's promise. After
  // a few tries, replicas that seem gone are taken for slow and waited for.
  const bool hopeless =
      phase_ == Phase::preparing || (retries_ < 3 && !quorum_.likely(context_.messenger));
  if (!quorum_.possible() || (outbid_ && hopeless)) return retry();
  quorum_.ask_all(context_.messenger, request_);
}

// Reads and deletions that share the batch go on.
void Round::turn_away_growth() {
  if (const auto count = leading(true); count > 0) {
    return abandon(count, Outcome::not_applied, explain_delay());
  }
  grows_ = false;
  retry();
}

void Round::release() {
  if (phase_ != Phase::preparing) return;
  const Message release = ReplicaRequest(Release{partition_, ballot_});
  quorum_.for_each_asked([&](NodeId replica) { context_.messenger.send(replica, release); });
}

Quorum Round::replicas() const {
  const Topology& topology = *context_.standing.topology;
  const Keyspace* keyspace = topology.keyspace(partition_.keyspace());
  INVARIANT(keyspace != nullptr);
  const Route& route = topology.route(*keyspace, partition_.token());
  return {context_.standing, route.current, route.next};
}

void Round::conclude(Results results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    auto& operation = queue_[i].operation;
    // Its own batch may have made the change that it waits for.
    if (expects_news_ && phase_ != Phase::accepting && results[i].empty() &&
        operation->effect() == Effect::watches) {
      host_.park(partition_, std::move(operation));
    } else {
      host_.report({std::move(operation), Outcome::done, std::move(results[i])});
    }
  }
  // Rows fetched for operations that the batch had to leave are wasted, so the next tries fewer.
  const bool cut_short = results.size() < std::min(batch_.operations, most_operations_);
  most_operations_ = std::clamp<std::size_t>(2 * (cut_short ? results.size() : most_operations_), 1,
                                             kBatchOperations);
  credit_waiting();
  end_batch(results.size());
}

// Gives up on the first `count` operations, and on all that a sent attempt may yet apply.
void Round::abandon(std::size_t count, Outcome outcome, const std::string& cause) {
  for (const auto& attempt : sent_) count = std::max(count, attempt.results.size());
  context_.runtime.log(Severity::debug, fmt::format("gave up on {} operations at token {}: {}",
                                                    count, partition_.token().value, cause));
  for (std::size_t i = 0; i < count; ++i) {
    auto& [operation, deadline, in_doubt, seed] = queue_[i];
    host_.report({std::move(operation), in_doubt ? Outcome::unknown : outcome, cause});
  }
  end_batch(count);
}

void Round::end_batch(std::size_t count) {
  release();
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(count));
  // Attempts that lost may have run more operations than the one that won.
  for (const auto& attempt : sent_) {
    for (auto i = count; i < attempt.results.size(); ++i) queue_[i - count].in_doubt = false;
  }
  phase_ = Phase::idle;
  rows_.clear();
  further_rows_.clear();
  further_.clear();
  missing_bytes_ = scouted_ = further_fetches_ = 0;
  sent_.clear();
  retries_ = 0;
  allowance_ = {};
  last_refusal_.reset();
  request_ = {};
  snapshots_.clear();
  results_.clear();
}

}  // namespace gyre
