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
  const auto rank = [&](NodeId node) {
    if (node == sync_.context.standing.id) return reason_ == SyncReason::repair ? 1 : 0;
    return sync_.context.messenger.is_late(node) ? 2 : 0;
  };
  std::stable_sort(replicas_.begin(), replicas_.end(),
                   [&](NodeId a, NodeId b) { return rank(a) < rank(b); });
}

void Pull::pull_page(Callback<const KeySpan&> done) {
  done_ = std::move(done);
  blocked_until_.reset();
  // A mend adds little to what it replaces, and a repair on a low disk brings only deletions.
  const Room too_little = reason_ == SyncReason::handoff ? Room::low : Room::none;
  if (sync_.context.store.room() >= too_little || sync_.context.store.behind()) {
    return fail();
  }
  order_replicas();
  pages_.clear();
  installer_.emplace(sync_, reason_);
  ask(0, 1, remaining_.span, std::nullopt);
}

void Pull::ask(std::size_t first, std::size_t last, const KeySpan& span,
               std::optional<std::uint64_t> digest) {
  const auto& keys = remaining_.keys;
  Fetch fetch{
      .selection = {span, {keys.begin(), std::lower_bound(keys.begin(), keys.end(), span.end)}},
      .digest = digest};
  if (mends(reason_)) {
    fetch.purpose = Fetch::Purpose::mend;
    fetch.ballot = sync_.shard.replica.fence();
  }
  sync_.exchange.call<Page>(
      {replicas_.begin() + static_cast<std::ptrdiff_t>(first),
       replicas_.begin() + static_cast<std::ptrdiff_t>(last)},
      std::move(fetch), kFirstPatience * (1U << std::min(failures_, kMostPatienceDoublings)),
      scope_.bind([this, span](std::vector<Page> pages) { on_pages(std::move(pages), span); }));
}

void Pull::on_pages(std::vector<Page> pages, const KeySpan& asked) {
  for (const auto& page : pages) {
    if (page.kind == Page::Kind::damaged && page.end > asked.begin) blocked_until_ = page.end;
  }
  const auto end = common_end(pages, asked);
  if (!end) return fail();
  const KeySpan covered{asked.begin, *end};
  std::move(pages.begin(), pages.end(), std::back_inserter(pages_));
  if (pages_.size() < needed_) return ask(1, needed_, covered, digest_of(pages_.front().records));
  if (!mends(reason_)) return install(covered);

  // What is left there may be older than a purge. It goes only now, when its replacement is here.
  sweeper_.emplace(sync_, std::vector{covered},
                   [this, covered](const KeySpan&) { install(covered); });
}

void Pull::install(const KeySpan& covered) {
  Replica& replica = sync_.shard.replica;
  for (const auto& page : pages_) {
    if (reason_ != SyncReason::repair) replica.raise_purge_floor(page.purge_floor);
    if (mends(reason_) && page.purge_promise.epoch <= sync_.context.standing.epoch())
      replica.raise_fence(page.purge_promise);
  }
  installer_->install(line_up(std::exchange(pages_, {}), covered), [this, covered](bool complete) {
    if (!complete && reason_ == SyncReason::mend_from_all) {
      // A head wants rows that changed after an earlier page had them.
      remaining_.span.begin = std::max(begin_, whole_tokens(covered).begin);
    }
    if (!complete) return fail();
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
  std::exchange(done_, nullptr)(covered);
}

void Pull::fail() {
  installer_.reset();
  Runtime& runtime = sync_.context.runtime;
  runtime.random().shuffle(replicas_);
  runtime.after(kFirstPause * (1U << std::min(failures_++, kMostPauseDoublings)),
                scope_.bind([this] { std::exchange(done_, nullptr)(KeySpan()); }));
}

}  // namespace gyre
