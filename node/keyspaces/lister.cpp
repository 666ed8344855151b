#include "node/keyspaces/lister.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "node/commands/keys.hpp"
#include "node/commands/row_names.hpp"
#include "node/replication/head.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostListings = 128;

// For one list.
constexpr std::size_t kMostListedBytes = std::size_t{1} << 20U;
constexpr std::size_t kMostBytesRead = std::size_t{4} << 20U;
constexpr unsigned kMostReads = 64;

// A read that meets a large collection is wasted from there on, so reads are kept short.
constexpr std::size_t kUsualRecordBytes = 160;
constexpr std::size_t kLongestRead = std::size_t{128} << 10U;

std::string before_key_rows(const PartitionKey& partition) {
  return partition.row_key({&kKeyRow, 1});
}

// The next place from `at` on where there may be a key row or a head.
std::string past_other_rows(std::string at) {
  const auto partition = PartitionKey::of_record(at);
  if (!partition || at == partition->head_key() || is_key_row(partition->row_name(at))) return at;
  std::string key_rows = before_key_rows(*partition);
  if (at < key_rows) return key_rows;
  return std::string(partition->head_key());
}

}  // namespace

std::string live_type(std::optional<std::string_view> entry, WallTime now) {
  if (!entry || expiry_of_entry(*entry).value_or(WallTime::max()) <= now) return {};
  return std::string(type_name_of_entry(*entry));
}

struct KeyLister::Job {
  Caller caller;
  ListKeys request;
  Epoch epoch = 0;
  SpanSet doubts;  // At the start: what is mended meanwhile may have been read before.
  std::optional<Store::Sequence> synced;  // At the start. Empty if that proves nothing.
  std::string reached = request.span.begin;
  std::map<std::string, KeyList::Item> items;  // Their keys are filled in last.
  std::size_t bytes_read = 0;
  unsigned reads = 0;

  void note(std::string key, const Ballot& version, std::optional<std::string_view> entry,
            bool carried) {
    if (!request.span.contains(key)) return;
    const auto [found, is_new] = items.try_emplace(std::move(key));
    if (!is_new && version <= found->second.version) return;
    found->second = {{}, version, live_type(entry, WallTime(Duration(request.now_us))), carried};
  }

  // False if the record is damaged.
  bool take(const std::string& key, std::string_view stored) {
    bytes_read += key.size() + stored.size();
    const auto partition = PartitionKey::of_record(key);
    const auto record = view_record(stored);
    if (!partition || !record) return false;
    if (key != partition->head_key()) {
      if (is_key_row(partition->row_name(key))) note(key, record->version, record->body, false);
      return true;
    }
    const auto head = decode_head(*record);
    if (!head) return false;
    note(key, record->version, head->value, false);
    for (const RowChange& change : head->changes) {
      if (!is_key_row(change.name)) continue;
      note(partition->row_key(change.name), change.row.version, std::nullopt, true);
    }
    return true;
  }

  bool has_enough() const {
    return reached == request.span.end || items.size() >= request.most ||
           bytes_read >= kMostBytesRead || reads >= kMostReads;
  }
};

bool KeyLister::try_serve(NodeId from, SyncMessage& message) {
  auto* call = std::get_if<SyncCall>(&message);
  auto* request = call != nullptr ? std::get_if<ListKeys>(&call->request) : nullptr;
  if (request == nullptr) return false;
  const Caller caller{from, call->id};
  const Zone* zone = sync_.zones.at(request->span.begin);
  if (call->epoch != sync_.context.standing.epoch() || zone == nullptr ||
      !zone->span.covers(request->span) || serving_ >= kMostListings) {
    sync_.exchange.answer(caller, Declined{});
  } else if (zone->gained) {
    // It only vouches for the epoch.
    sync_.exchange.answer(caller, KeyList{.end = request->span.end});
  } else {
    ++serving_;
    read_on(std::make_unique<Job>(Job{caller, std::move(*request), call->epoch,
                                      sync_.shards.doubts(), sync_.context.store.last_synced()}));
  }
  return true;
}

void KeyLister::read_on(std::unique_ptr<Job> job) {
  KeySpan rest{job->reached, job->request.span.end};
  const std::size_t wanted = (job->request.most - job->items.size()) * kUsualRecordBytes;
  const std::size_t budget = std::min(wanted << std::min(job->reads++, 4U), kLongestRead);
  sync_.context.store.scan(
      std::move(rest), budget, [this, job = std::move(job)](ScanPage page) mutable {
        for (const auto& [key, value] : page.entries) {
          if (!job->take(key, value)) return sync_.context.store.fail("a stored record is damaged");
        }
        job->reached = std::min(past_other_rows(std::move(page.end)), job->request.span.end);
        if (job->has_enough()) return end_within_partition(std::move(job));
        read_on(std::move(job));
      });
}

// Key rows are complete only with the changes in their head, which comes after them.
void KeyLister::end_within_partition(std::unique_ptr<Job> job) {
  const auto partition = PartitionKey::of_record(job->reached);
  if (!partition) return answer(*job);
  if (std::string first = before_key_rows(*partition); first > job->request.span.begin) {
    job->reached = std::min(job->reached, first);
    return answer(*job);
  }
  job->synced.reset();
  sync_.context.store.read({.keys = {std::string(partition->head_key())}},
                           [this, job = std::move(job)](const Lookup& found) {
                             if (const auto& head = found.values.front();
                                 head && !job->take(found.keys.front(), *head)) {
                               return sync_.context.store.fail("a stored record is damaged");
                             }
                             answer(*job);
                           });
}

void KeyLister::answer(Job& job) {
  --serving_;
  if (job.epoch != sync_.context.standing.epoch() ||
      job.doubts.additions() != sync_.shards.doubts().additions() ||
      job.doubts.overlaps(whole_tokens({job.request.span.begin, job.reached}))) {
    return sync_.exchange.answer(job.caller, Declined{});
  }
  KeyList list{.end = std::move(job.reached),
               .steady = job.synced == sync_.context.store.last_write()};
  std::size_t bytes = 0;
  for (auto& [key, item] : job.items) {
    if (list.items.size() == job.request.most || bytes >= kMostListedBytes) {
      list.end = std::min(list.end, key);
    }
    if (key >= list.end) break;
    bytes += key.size();
    item.key = key;
    list.items.push_back(std::move(item));
  }
  sync_.exchange.answer(job.caller, std::move(list));
}

}  // namespace gyre
