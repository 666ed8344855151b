#include "node/sync/source.hpp"

#include <algorithm>
#include <utility>

#include "node/sync/packing.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostServing = 256;

// So that a caller soon notices a limit that has been raised.
constexpr Duration kLongestWait = 500ms;

bool lists(const Fetch& fetch) {
  return fetch.purpose == Fetch::Purpose::list || fetch.purpose == Fetch::Purpose::confirm;
}

// A witness reads further, so that a few records more do not cut the source's page short.
std::size_t budget_for(const Fetch& fetch) {
  if (!fetch.expected) return fetch.page_bytes;
  return 2 * std::size_t{fetch.page_bytes} + 2 * std::size_t{kUsualPageBytes};
}

}  // namespace

bool Source::can_serve(const Request& request) const {
  const auto& [purpose, selection, ballot, expected, page_bytes] = request.fetch;
  Shards& shards = sync_.shards;
  if (request.epoch != sync_.context.standing.epoch() ||
      request.doubts_added != shards.doubts().additions())
    return false;
  // A replica that has since been damaged may have confirmed this purge, and is mending from here.
  if (purpose == Fetch::Purpose::confirm && ballot < shards.pledges().fence) return false;
  if (selection.keys.empty()) {
    const Zone* zone = sync_.zones.at(selection.span.begin);
    return zone != nullptr && zone->span.covers(selection.span) &&
           (!zone->gained ||
            (purpose == Fetch::Purpose::mend && sync_.context.standing.gains_wiped));
  }
  return std::all_of(selection.keys.begin(), selection.keys.end(), [&](const std::string& key) {
    return PartitionKey::of_record(key) && sync_.zones.holding(key) != nullptr &&
           !shards.doubts().contains(key);
  });
}

void Source::receive(const Caller& caller, Fetch fetch) {
  Request request{caller, std::move(fetch), sync_.context.standing.epoch(),
                  sync_.shards.doubts().additions()};
  const Ballot& ballot = request.fetch.ballot;
  if (serving_ >= kMostServing || ballot.epoch > request.epoch || !can_serve(request)) {
    return sync_.exchange.answer(caller, Declined{});
  }
  // A witness never waits: it sends little, and the longer it waited the more would differ.
  if (request.fetch.purpose == Fetch::Purpose::hand_over && !request.fetch.expected) {
    if (sync_.handing_over.wait() > 0s) return sync_.exchange.answer(caller, turn_away());
    request.charged = last_page_bytes_;
    sync_.handing_over.charge(request.charged);
  }
  ++serving_;
  // The damaged replica's vote for a round still under way is forgotten, so that round must fail.
  if (request.fetch.purpose == Fetch::Purpose::mend) sync_.shards.raise_fence(ballot);
  // Should this replica be damaged, even across a restart, its fence must call off that purge.
  if (request.fetch.purpose == Fetch::Purpose::confirm) sync_.shards.remember(ballot);

  // So the page has all that was accepted in earlier epochs, or below the fence.
  sync_.context.store.when_all_synced([this, request = std::move(request)]() mutable {
    if (!can_serve(request)) return answer(request, {});
    if (request.fetch.selection.keys.empty()) return scan(std::move(request));
    look_up(std::move(request), false);
  });
}

// Callers are given turns a page apart, or all would come back at once and all but one in vain.
Page Source::turn_away() {
  const Instant now = sync_.context.runtime.now();
  RateLimit& limit = sync_.handing_over;
  last_turn_ = std::min(std::max(now + limit.wait(), last_turn_ + limit.time_for(last_page_bytes_)),
                        now + kLongestWait);
  Page page{.kind = Page::Kind::later,
            .retry_ms = static_cast<std::uint16_t>((last_turn_ - now) / 1ms + 1)};
  limit.charge(page.bytes());
  return page;
}

void Source::scan(Request request) {
  const KeySpan& wanted = request.fetch.selection.span;
  const SpanSet& doubts = sync_.shards.doubts();
  if (const KeySpan* doubt = doubts.find(wanted.begin)) {
    return end(request, Page{.kind = Page::Kind::damaged, .end = doubt->end});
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
  const Fetch& fetch = request.fetch;
  Shards& shards = sync_.shards;
  if (!can_serve(request)) return end(request, Declined{});
  std::vector<KeyedView> records;
  records.reserve(found.entries.size());
  for (const auto& [key, value] : found.entries) {
    const auto record = view_record(value);
    if (!is_record_key(key) || !record) {
      return sync_.context.store.fail("a stored record is damaged");
    }
    records.push_back({key, *record});
  }
  // The purge that follows takes its ballot from the clock that comes with this answer.
  if (fetch.purpose == Fetch::Purpose::confirm) sync_.shards.observe_promises();
  Page page{.end = std::move(found.end),
            .purge_floor = shards.pledges().purge_floor,
            .purge_promise = shards.purge_promise()};
  if (fetch.expected && page.end == fetch.selection.span.end &&
      summary_of(records) == fetch.expected) {
    page.kind = Page::Kind::same;
    records.clear();
  }
  const bool witnesses = fetch.expected && fetch.purpose != Fetch::Purpose::mend;
  for (auto& [key, record] : records) {
    if (record.body && (lists(fetch) || (witnesses && is_head_key(key)))) record.body = "";
  }
  pack(records, page);
  end(request, std::move(page));
}

void Source::end(const Request& request, SyncReply reply) {
  --serving_;
  if (request.fetch.purpose == Fetch::Purpose::hand_over) {
    const Page* page = std::get_if<Page>(&reply);
    const std::size_t bytes = page != nullptr ? page->bytes() : 0;
    sync_.handing_over.settle(request.charged, bytes);
    if (!request.fetch.expected) last_page_bytes_ = bytes;
  }
  sync_.exchange.answer(request.caller, std::move(reply));
}

}  // namespace gyre
