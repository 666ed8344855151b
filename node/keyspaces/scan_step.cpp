#include "node/keyspaces/scan_step.hpp"

#include <algorithm>
#include <utility>

#include "node/commands/row_names.hpp"

namespace gyre {
namespace {

// A step ends at the next cursor after any of these.
constexpr std::size_t kMostStepKeys = 4096;
constexpr std::size_t kMostStepBytes = std::size_t{1} << 20U;
constexpr unsigned kMostStepPages = 16;

std::string key_name_in(std::string_view record_key) {
  const PartitionKey partition = PartitionKey::of_record(record_key).value_or(PartitionKey());
  if (record_key == partition.head_key()) return std::string(partition.name());
  return std::string(key_of_row(partition.row_name(record_key)));
}

}  // namespace

ScanStep::ScanStep(Sync& sync, const KeyQuery& query, WallTime now, std::vector<TokenRange> ranges,
                   Callback<FoundKeys> done)
    : sync_(sync), query_(query), now_(now), ranges_(std::move(ranges)), done_(std::move(done)) {
  query_.count = std::min(query_.count, kMostStepKeys);
  sync_.context.runtime.defer(scope_.bind([this] { begin(); }));
}

void ScanStep::begin() {
  const Keyspace* keyspace = sync_.context.standing.topology->keyspace(query_.db);
  found_.clear();
  limit_ = cursor::kEnd;
  if (keyspace == nullptr || query_.cursor >= cursor::kEnd) return finish();
  keyspace_ = keyspace->generation;
  range_ = 0;
  reached_ = cursor::bucket_span(keyspace_, query_.cursor).begin;
  read_on();
}

bool ScanStep::has_enough() const {
  return found_.size() >= query_.count || found_bytes_ >= kMostStepBytes ||
         pages_ >= kMostStepPages;
}

// Moves `reached_` past what this step does not need. False if that is all.
bool ScanStep::find_next_page() {
  while (range_ < ranges_.size() && span_of(keyspace_, ranges_[range_]).end <= reached_) ++range_;
  if (range_ == ranges_.size()) return false;
  reached_ = std::max(reached_, span_of(keyspace_, ranges_[range_]).begin);
  const std::uint64_t place = cursor::place_of(reached_);
  if (cursor::bucket_start(place) > query_.cursor) {
    if (has_enough()) limit_ = std::min(limit_, cursor::bucket_start(place));
    return limit_ == cursor::kEnd;
  }
  // The first bucket may have several partitions, and each must give the same places.
  const auto partition = PartitionKey::of_record(reached_);
  if (!partition || place == query_.cursor) return true;
  if (place < query_.cursor) {
    reached_ = cursor::first_record_from(*partition, query_.cursor);
  } else if (has_enough() || place >= limit_) {
    limit_ = std::min(limit_, place);
    reached_ = key_after(partition->head_key());
  }
  return true;
}

void ScanStep::read_on() {
  if (!find_next_page()) return finish();
  KeySpan span{reached_, span_of(keyspace_, ranges_[range_]).end};
  if (limit_ != cursor::kEnd) span.end = cursor::bucket_span(keyspace_, limit_).end;
  // Before the cursor's place, a page only has to find the bucket's next partition.
  const bool seeks = cursor::place_of(reached_) < query_.cursor;
  const std::size_t wanted = query_.count - std::min(query_.count, found_.size()) + passed_over_;
  const std::size_t most = seeks ? 1 : std::clamp<std::size_t>(wanted, 2, kMostStepKeys);
  ++pages_;
  reader_.emplace(
      sync_, keyspace_,
      ListKeys{std::move(span), static_cast<std::uint32_t>(most), now_.time_since_epoch().count()},
      [this](KeyPage page) {
        sync_.context.runtime.defer(
            scope_.bind([this, page = std::move(page)]() mutable { on_page(std::move(page)); }));
      });
}

void ScanStep::on_page(KeyPage page) {
  if (sync_.context.standing.topology->keyspace(keyspace_) == nullptr) return begin();
  if (page.failure) return std::exchange(done_, nullptr)({.failure = std::move(page.failure)});
  for (KeyPage::Key& key : page.keys) {
    if (key.type.empty()) {
      ++passed_over_;
    } else if (cursor::place_of(key.record) >= query_.cursor) {
      found_bytes_ += key.record.size();
      found_.push_back(std::move(key));
    }
  }
  reached_ = std::move(page.end);
  read_on();
}

void ScanStep::finish() {
  FoundKeys result{.cursor = limit_ % cursor::kEnd};
  for (KeyPage::Key& key : found_) {
    if (cursor::place_of(key.record) >= limit_) continue;
    result.keys.push_back({key_name_in(key.record), std::move(key.type)});
  }
  std::exchange(done_, nullptr)(std::move(result));
}

}  // namespace gyre
