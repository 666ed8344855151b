#include "node/sync/pull.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

// Both double with each failure. A page that holds a huge head takes long.
constexpr Duration kFirstPatience = 250ms;
constexpr unsigned kMostPatienceDoublings = 6;
constexpr Duration kFirstPause = 10ms;
constexpr unsigned kMostPauseDoublings = 6;

constexpr Duration kPatiencePerByte = 1us;  // Beyond a usual page.

}  // namespace

Pull::Pull(Sync& sync, SyncReason reason, Selection selection, std::vector<NodeId> replicas)
    : sync_(sync),
      reason_(reason),
      begin_(selection.span.begin),
      remaining_(std::move(selection)),
      replicas_(std::move(replicas)),
      needed_(majority_of(replicas_.size())) {
  if (mends(reason_)) std::erase(replicas_, sync.context.standing.id);
  if (reason_ == SyncReason::mend_from_all) needed_ = replicas_.size();
  sync.context.runtime.random().shuffle(replicas_);
}

// A replica that is behind should not be its own witness, since every difference costs a round.
void Pull::order_replicas() {
  const auto rank = [&,
                     now = sync_.context.runtime.now()](NodeId node) -> std::pair<int, Duration> {
    const Messenger& messenger = sync_.context.messenger;
    if (node == sync_.context.standing.id) return {reason_ == SyncReason::repair ? 1 : 0, {}};
    if (!messenger.is_late(node)) return {};
    return {2, now - std::max(messenger.last_heard(node), now - 1h)};
  };
  std::stable_sort(replicas_.begin(), replicas_.end(),
                   [&](NodeId a, NodeId b) { return rank(a) < rank(b); });
}

// So that all replicas send about as much.
void Pull::take_turns() {
  std::rotate(replicas_.begin(), replicas_.begin() + 1, replicas_.end());
}

void Pull::pull_page(Callback<const KeySpan&> done, std::uint32_t page_bytes) {
  done_ = std::move(done);
  page_bytes_ = page_bytes;
  attempt_ = {};
  blocked_until_.reset();
  // A mend adds little to what it replaces, and a repair on a low disk brings only deletions.
  const Room too_little = reason_ == SyncReason::handoff ? Room::low : Room::none;
  const NodeId self = sync_.context.standing.id;
  if (sync_.context.store.room() >= too_little) return fail(Stall::disk_full, self);
  if (sync_.context.store.behind()) return fail(Stall::disk_behind, self);
  order_replicas();
  listings_ = Listings(remaining_.span);
  purge_floor_ = purge_promise_ = {};
  installer_.emplace(sync_, reason_);
  ask(0, 1, std::nullopt);
}

void Pull::ask(std::size_t first, std::size_t last, std::optional<Summary> expected) {
  const auto& keys = remaining_.keys;
  const KeySpan& span = listings_.span();
  Fetch fetch{
      .selection = {span, {keys.begin(), std::lower_bound(keys.begin(), keys.end(), span.end)}},
      .expected = expected,
      .page_bytes = page_bytes_};
  if (reason_ == SyncReason::handoff) fetch.purpose = Fetch::Purpose::hand_over;
  if (mends(reason_)) {
    fetch.purpose = Fetch::Purpose::mend;
    fetch.ballot = sync_.shards.pledges().fence;
  }
  const std::vector asked(replicas_.begin() + static_cast<std::ptrdiff_t>(first),
                          replicas_.begin() + static_cast<std::ptrdiff_t>(last));
  const Duration patience =
      kFirstPatience * (1U << std::min(failures_, kMostPatienceDoublings)) +
      kPatiencePerByte * (page_bytes_ - std::min(page_bytes_, kUsualPageBytes));
  sync_.exchange.call<Page>(
      asked, std::move(fetch), std::max(patience, least_patience_),
      scope_.bind([this, asked](const std::vector<Page>& pages) { on_pages(pages, asked); }));
}

void Pull::on_pages(const std::vector<Page>& pages, const std::vector<NodeId>& asked) {
  NodeId suspect = std::ranges::min(
      asked, {}, [&](NodeId node) { return sync_.context.messenger.last_heard(node); });
  for (std::size_t i = 0; i < pages.size(); ++i) {
    const Page& page = pages[i];
    attempt_.received_bytes += page.bytes();
    if (page.kind == Page::Kind::later) {
      take_turns();
      return pause(std::chrono::milliseconds(page.retry_ms));
    }
    if (page.kind == Page::Kind::damaged && page.end > listings_.span().begin) {
      blocked_until_ = page.end;
      suspect = asked[i];
    }
    purge_floor_ = std::max(purge_floor_, page.purge_floor);
    if (page.purge_promise.epoch <= sync_.context.standing.epoch()) {
      purge_promise_ = std::max(purge_promise_, page.purge_promise);
    }
  }
  if (!listings_.add(pages)) {
    return fail(pages.empty() ? Stall::no_answer : Stall::source_damaged, suspect);
  }
  // Unpacking has shown that this is the summary of what arrived.
  if (listings_.size() < needed_) return ask(1, needed_, pages.front().summary);
  const KeySpan covered = listings_.span();
  if (!mends(reason_)) return install(covered);

  // What is left there may be older than a purge. It goes only now, when its replacement is here.
  sweeper_.emplace(sync_, std::vector{covered},
                   [this, covered](const KeySpan&) { install(covered); });
}

void Pull::install(const KeySpan& covered) {
  Shards& shards = sync_.shards;
  if (reason_ != SyncReason::repair) shards.raise_purge_floor(purge_floor_);
  if (mends(reason_)) shards.raise_fence(purge_promise_);
  auto findings = std::move(listings_).line_up();
  for (const Finding& finding : findings) {
    attempt_.record_bytes += finding.key.size() + kRecordHeaderBytes + finding.record.size();
  }
  installer_->install(std::move(findings), [this, covered](bool complete) {
    if (!complete && reason_ == SyncReason::mend_from_all) {
      // A head wants rows that changed after an earlier page had them.
      remaining_.span.begin = std::max(begin_, whole_tokens(covered).begin);
    }
    if (!complete) return fail(Stall::contended, {});
    if (on_written_) on_written_(covered.end);
    // Waiting for the disk also keeps the pull from running ahead of it.
    sync_.context.store.when_all_synced(scope_.bind([this, covered] { succeed(covered); }));
  });
}

void Pull::succeed(const KeySpan& covered) {
  if (covered.end > furthest_) failures_ = 0;
  furthest_ = std::max(furthest_, covered.end);
  changed_ += installer_->changed();
  auto& [span, keys] = remaining_;
  span.begin = covered.end;
  if (!keys.empty()) {
    keys.erase(keys.begin(), std::lower_bound(keys.begin(), keys.end(), covered.end));
    span.begin = keys.empty() ? span.end : keys.front();
  }
  installer_.reset();
  if (reason_ == SyncReason::handoff) take_turns();
  std::exchange(done_, nullptr)(covered);
}

void Pull::fail(Stall stall, NodeId stalled_on) {
  attempt_.stall = stall;
  attempt_.stalled_on = stalled_on;
  sync_.context.runtime.random().shuffle(replicas_);
  pause(kFirstPause * (1U << std::min(failures_++, kMostPauseDoublings)));
}

void Pull::pause(Duration time) {
  installer_.reset();
  sync_.context.runtime.after(time,
                              scope_.bind([this] { std::exchange(done_, nullptr)(KeySpan()); }));
}

}  // namespace gyre
