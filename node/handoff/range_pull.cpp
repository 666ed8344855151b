#include "node/handoff/range_pull.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "node/handoff/sync_source.hpp"

namespace gyre {
namespace {

// Doubles with each timeout, since a page that holds a huge head takes long.
constexpr Duration kFirstPatience = 250ms;
constexpr Duration kMostPatience = 16s;

}  // namespace

RangePull::RangePull(const Context& context, Shard& shard, std::uint32_t slot, Stretch stretch,
                     Task done)
    : context_(context),
      shard_(shard),
      stretch_(std::move(stretch)),
      done_(std::move(done)),
      epoch_(context.standing.epoch()),
      remaining_(span_of(stretch_.keyspace, stretch_.range)),
      id_{slot},
      patience_(kFirstPatience) {
  for (const auto number : stretch_.sources) {
    replicas_.push_back(context.standing.topology->member(number)->id);
  }
  context.runtime.random().shuffle(replicas_);
}

void RangePull::fetch_page() {
  std::stable_partition(replicas_.begin(), replicas_.end(),
                        [&](NodeId node) { return !context_.messenger.is_late(node); });
  pages_.clear();
  ask(0, 1, remaining_, std::nullopt);
}

void RangePull::ask(std::size_t first, std::size_t last, KeySpan span,
                    std::optional<std::uint64_t> digest) {
  id_ = context_.standing.fresh_request(id_.slot);
  const Message fetch =
      SyncMessage(Fetch{id_, epoch_, stretch_.keyspace, stretch_.range, std::move(span), digest});
  awaited_.clear();
  for (auto i = first; i < last; ++i) {
    awaited_.push_back(replicas_[i]);
    context_.messenger.send(replicas_[i], fetch);
  }
  context_.runtime.after(patience_, [weak = weak_from_this(), id = id_] {
    const auto self = weak.lock();
    if (self && self->id_ == id && !self->awaited_.empty()) self->on_timeout();
  });
}

void RangePull::on_timeout() {
  for (const auto node : awaited_) context_.messenger.mark_late(node);
  context_.runtime.random().shuffle(replicas_);
  patience_ = std::min(2 * patience_, kMostPatience);
  fetch_page();
}

void RangePull::receive(NodeId from, Page& page) {
  const auto& limit = pages_.empty() ? remaining_.end : pages_.front().end;
  if (page.id != id_ || page.end <= remaining_.begin || page.end > limit) return;
  if (std::erase(awaited_, from) == 0) return;
  pages_.push_back(std::move(page));
  const auto majority = majority_of(replicas_.size());
  if (pages_.size() == majority) return install_page();
  if (pages_.size() == 1) {
    ask(1, majority, {remaining_.begin, pages_.front().end}, digest_of(pages_.front().records));
  }
}

std::vector<Finding> RangePull::compare_pages(const std::string& end) {
  struct Tally {
    Record highest;
    std::size_t votes = 0;  // For that version.
  };
  std::map<std::string, Tally> tallies;
  const auto same = static_cast<std::size_t>(
      std::count_if(pages_.begin() + 1, pages_.end(), [](const Page& page) { return page.same; }));
  for (auto& page : pages_) {
    const std::size_t votes = &page == &pages_.front() ? 1 + same : 1;
    for (auto& [key, record] : page.records) {
      if (key < remaining_.begin || key >= end) continue;
      auto& tally = tallies.try_emplace(tallies.end(), std::move(key))->second;
      const Ballot version = record.version;
      if (version > tally.highest.version) tally = {std::move(record)};
      if (version == tally.highest.version) tally.votes += votes;
    }
  }
  std::vector<Finding> findings;
  findings.reserve(tallies.size());
  while (!tallies.empty()) {
    auto entry = tallies.extract(tallies.begin());
    findings.push_back({{std::move(entry.key()), std::move(entry.mapped().highest)},
                        entry.mapped().votes == pages_.size()});
  }
  return findings;
}

void RangePull::install_page() {
  patience_ = kFirstPatience;
  const std::string end =
      std::min_element(pages_.begin(), pages_.end(), [](const Page& a, const Page& b) {
        return a.end < b.end;
      })->end;
  auto findings = compare_pages(end);
  remaining_.begin = end;
  install(context_, shard_, std::move(findings), [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    // Waiting for the disk keeps the pull from running ahead of it.
    self->context_.store.when_synced(self->context_.store.last_write(), [weak] {
      const auto pull = weak.lock();
      if (!pull) return;
      pull->remaining_.begin == pull->remaining_.end ? pull->done_() : pull->fetch_page();
    });
  });
}

}  // namespace gyre
