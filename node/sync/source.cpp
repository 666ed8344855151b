#include "node/sync/source.hpp"

#include <algorithm>
#include <utility>

#include "node/sync/records.hpp"

namespace gyre {
namespace {

// A page is installed in one loop turn, so a larger one would show in clients' latency.
constexpr std::size_t kPageBytes = std::size_t{128} << 10U;
constexpr std::size_t kMostServing = 256;

bool lists(const Fetch& fetch) {
  return fetch.purpose == Fetch::Purpose::list || fetch.purpose == Fetch::Purpose::confirm;
}

// A witness reads further, so that a few records more do not cut the source's page short.
std::size_t budget_for(const Fetch& fetch) {
  return fetch.digest ? 4 * kPageBytes : kPageBytes;
}

}  // namespace

bool Source::can_serve(const Request& request) const {
  const auto& [purpose, selection, ballot, digest] = request.fetch;
  Replica& replica = sync_.shard.replica;
  if (request.epoch != sync_.context.standing.epoch() ||
      request.doubts_added != replica.doubts().additions())
    return false;
  // A replica that has since been damaged may have confirmed this purge, and is mending from here.
  if (purpose == Fetch::Purpose::confirm && ballot < replica.fence()) return false;
  if (selection.keys.empty()) {
    const Zone* zone = sync_.zones.at(selection.span.begin);
    return zone != nullptr && zone->span.covers(selection.span) &&
           (!zone->gained ||
            (purpose == Fetch::Purpose::mend && sync_.context.standing.gains_wiped));
  }
  return std::all_of(selection.keys.begin(), selection.keys.end(), [&](const std::string& key) {
    return PartitionKey::of_record(key) && sync_.zones.holding(key) != nullptr &&
           !replica.doubts().contains(key);
  });
}

void Source::receive(const Caller& caller, Fetch fetch) {
  Request request{caller, std::move(fetch), sync_.context.standing.epoch(),
                  sync_.shard.replica.doubts().additions()};
  const Ballot& ballot = request.fetch.ballot;
  if (serving_ >= kMostServing || ballot.epoch > request.epoch || !can_serve(request)) {
    return sync_.exchange.answer(caller, Declined{});
  }
  ++serving_;
  // The damaged replica's vote for a round still under way is forgotten, so that round must fail.
  if (request.fetch.purpose == Fetch::Purpose::mend) sync_.shard.replica.raise_fence(ballot);
  // Should this replica be damaged, even across a restart, its fence must call off that purge.
  if (request.fetch.purpose == Fetch::Purpose::confirm) sync_.shard.replica.remember(ballot);

  // So the page has all that was accepted in earlier epochs, or below the fence.
  sync_.context.store.when_all_synced([this, request = std::move(request)]() mutable {
    if (!can_serve(request)) return answer(request, {});
    if (request.fetch.selection.keys.empty()) return scan(std::move(request));
    look_up(std::move(request), false);
  });
}

void Source::scan(Request request) {
  const KeySpan& wanted = request.fetch.selection.span;
  const SpanSet& doubts = sync_.shard.replica.doubts();
  if (const KeySpan* doubt = doubts.find(wanted.begin)) {
    --serving_;
    return sync_.exchange.answer(request.caller,
                                 Page{.kind = Page::Kind::damaged, .end = doubt->end});
  }
  KeySpan span = doubts.clear_front(wanted);
  const auto budget = budget_for(request.fetch);
  sync_.context.store.scan(
      std::move(span), budget,
      [this, request = std::move(request)](ScanPage page) { answer(request, std::move(page)); });
}

void Source::look_up(Request request, bool first_only) {
  const auto& keys = request.fetch.selection.keys;
  Lookup lookup{.keys = first_only ? std::vector{keys.front()} : keys};
  if (lists(request.fetch)) lookup.value_prefix = kRecordHeaderBytes;
  if (!first_only) lookup.budget = budget_for(request.fetch);
  sync_.context.store.read(
      std::move(lookup), [this, request = std::move(request)](Lookup found) mutable {
        if (found.values.empty()) return look_up(std::move(request), true);
        const Selection& selection = request.fetch.selection;
        const auto count = found.values.size();
        ScanPage page{.end = count < selection.keys.size() ? selection.keys[count]
                                                           : selection.span.end};
        for (std::size_t i = 0; i < count; ++i) {
          if (auto& value = found.values[i]) {
            page.entries.push_back({std::move(found.keys[i]), std::move(*value)});
          }
        }
        answer(request, std::move(page));
      });
}

void Source::answer(const Request& request, ScanPage found) {
  --serving_;
  const Fetch& fetch = request.fetch;
  Replica& replica = sync_.shard.replica;
  if (!can_serve(request)) return sync_.exchange.answer(request.caller, Declined{});
  Page page{.end = std::move(found.end),
            .purge_floor = replica.purge_floor(),
            .purge_promise = replica.purge_promise()};
  const bool witnesses = fetch.digest && fetch.purpose != Fetch::Purpose::mend;
  for (auto& [key, value] : found.entries) {
    const auto partition = PartitionKey::of_record(key);
    const bool version_only =
        lists(fetch) || (witnesses && partition && key == partition->head_key());
    auto record = decode_record(std::string_view(value).substr(
        0, version_only ? kRecordHeaderBytes : std::string_view::npos));
    if (!partition || !record) return sync_.context.store.fail("a stored record is damaged");
    page.records.push_back({std::move(key), std::move(*record)});
  }
  if (fetch.digest && page.end == fetch.selection.span.end &&
      digest_of(page.records) == fetch.digest) {
    page.kind = Page::Kind::same;
    page.records.clear();
  }
  sync_.exchange.answer(request.caller, std::move(page));
}

}  // namespace gyre
