#include "node/keyspaces/key_reader.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "node/keyspaces/lister.hpp"
#include "node/runtime/join.hpp"

namespace gyre {
namespace {

// Before asking again. Both double with each attempt, and earlier attempts still count.
constexpr Duration kPauseAfterSilence = 300ms;
constexpr Duration kPauseAfterRefusal = 10ms;

using ListedItem = KeyList::Item;

// Its result is the key's type, or empty.
class ReadType final : public Operation {
 public:
  ReadType(std::string row, Callback<Outcome, std::string> done)
      : row_(std::move(row)), done_(std::move(done)) {}

  Effect effect() const override { return Effect::reads; }
  std::size_t size() const override { return row_.size(); }
  void name_rows(std::vector<std::string>& names) const override {
    if (!row_.empty()) names.push_back(row_);
  }
  std::string execute(PartitionView& partition) const override {
    return live_type(row_.empty() ? partition.value() : partition.row(row_, 0), partition.now());
  }
  void finish(Outcome outcome, std::string result) override { done_(outcome, std::move(result)); }

 private:
  std::string row_;  // Empty for the head.
  Callback<Outcome, std::string> done_;
};

// `versions` are of one record, the best first. A stored row is always chosen. A head that lacks
// its key may not be, and a later read could bring the key back.
bool is_certain(std::span<const ListedItem* const> versions, std::size_t lists) {
  const ListedItem& best = *versions.front();
  if (best.carried) return false;
  if (!best.type.empty() || !is_head_key(best.key)) return true;
  return versions.size() == lists && versions.back()->version == best.version;
}

}  // namespace

// One attempt. While the range moves, the next set must vouch for the epoch too: after the commit
// it alone has the new writes.
struct KeyReader::Poll {
  Route route;
  unsigned attempt = 0;
  ReplicaSet answered;
  std::vector<KeyList> lists;  // Of the current set.

  bool has_majority_of(const ReplicaSet& replicas) const {
    const auto count = std::ranges::count_if(
        replicas, [&](MemberNumber member) { return contains(answered, member); });
    return replicas.empty() || static_cast<std::size_t>(count) >= majority_of(replicas.size());
  }
};

KeyReader::KeyReader(Sync& sync, Generation keyspace, ListKeys request, Callback<KeyPage> done)
    : sync_(sync), keyspace_(keyspace), request_(std::move(request)), done_(std::move(done)) {
  begin_pass();
}

void KeyReader::begin_pass() {
  deadline_ = sync_.context.runtime.now() + kCommandTimeout;
  attempt_ = 0;
  ask();
}

void KeyReader::ask() {
  const Topology& topology = *sync_.context.standing.topology;
  const Keyspace* keyspace = topology.keyspace(keyspace_);
  if (keyspace == nullptr) return fail("the keyspace was flushed meanwhile");
  if (sync_.context.runtime.now() >= deadline_) {
    return fail("no majority: too few replicas of some keys answered in time");
  }
  const Route* route = &topology.route(*keyspace, token_at(request_.span.begin));
  const auto poll = std::make_shared<Poll>(Poll{*route, attempt_});
  const Route* last = &topology.routes(*keyspace).back();
  while (route != last && has_same_replicas(route[1], poll->route)) ++route;
  request_.span.end = std::min(request_.span.end, span_of(keyspace_, route->range).end);

  ReplicaSet asked = route->current;
  for (const MemberNumber member : route->next) {
    if (route->gained_by(member)) asked.push_back(member);
  }
  for (const MemberNumber member : asked) {
    sync_.exchange.call<KeyList>({topology.member(member)->id}, request_, kCommandTimeout,
                                 scope_.bind([this, poll, member](std::vector<KeyList> answer) {
                                   on_answer(poll, member, std::move(answer));
                                 }));
  }
  ask_again_after(kPauseAfterSilence, attempt_);
}

void KeyReader::ask_again_after(Duration pause, unsigned attempt) {
  Runtime& runtime = sync_.context.runtime;
  pause = std::min(pause * (1U << std::min(attempt, 5U)), deadline_ - runtime.now());
  runtime.after(std::max(pause, Duration()), scope_.bind([this, attempt] {
    if (attempt != attempt_) return;
    ++attempt_;
    ask();
  }));
}

void KeyReader::on_answer(const std::shared_ptr<Poll>& poll, MemberNumber from,
                          std::vector<KeyList> answer) {
  if (answer.empty() || answer.front().end <= request_.span.begin) {
    return ask_again_after(kPauseAfterRefusal, poll->attempt);
  }
  poll->answered.push_back(from);
  if (contains(poll->route.current, from)) poll->lists.push_back(std::move(answer.front()));
  if (poll->has_majority_of(poll->route.current) && poll->has_majority_of(poll->route.next)) {
    on_majority(std::move(poll->lists));
  }
}

void KeyReader::on_majority(std::vector<KeyList> lists) {
  scope_.reset();
  const bool is_first_pass = lists_.empty();
  std::string& end = request_.span.end;
  for (KeyList& list : lists) {
    end = std::min(end, list.end);
    lists_.push_back(std::move(list));
  }
  for (KeyList& list : lists_) {
    std::erase_if(list.items,
                  [&](const ListedItem& item) { return !request_.span.contains(item.key); });
  }
  const bool settled = std::ranges::all_of(lists_, [&](const KeyList& list) {
    return list.steady && list.items == lists_.front().items;
  });
  is_first_pass && !settled ? begin_pass() : merge();
}

void KeyReader::merge() {
  std::vector<const ListedItem*> items;
  for (const KeyList& list : lists_) {
    for (const ListedItem& item : list.items) items.push_back(&item);
  }
  std::ranges::sort(items, [](const ListedItem* a, const ListedItem* b) {
    return std::tie(a->key, b->version, a->carried) < std::tie(b->key, a->version, b->carried);
  });
  page_.end = request_.span.end;
  const Join join([this](bool) { done_(std::move(page_)); });
  for (auto first = items.begin(); first != items.end();) {
    const ListedItem& best = **first;
    const auto next = std::find_if(first, items.end(),
                                   [&](const ListedItem* item) { return item->key != best.key; });
    page_.keys.push_back({best.key, best.type});
    if (is_certain({std::exchange(first, next), next}, lists_.size())) continue;

    const PartitionKey partition = PartitionKey::of_record(best.key).value_or(PartitionKey());
    std::string row(is_head_key(best.key) ? "" : partition.row_name(best.key));
    const auto on_read = [this, join, index = page_.keys.size() - 1](Outcome outcome,
                                                                     std::string result) {
      (outcome == Outcome::done ? page_.keys[index].type : page_.failure.emplace()) =
          std::move(result);
      join.end();
    };
    join.begin();
    sync_.shards.submit(partition, std::make_unique<ReadType>(std::move(row), scope_.bind(on_read)),
                        sync_.context.runtime.now());
  }
  lists_.clear();
  join.end();
}

void KeyReader::fail(std::string cause) {
  scope_.reset();
  done_({.failure = std::move(cause)});
}

}  // namespace gyre
