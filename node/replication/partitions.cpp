#include "node/replication/partitions.hpp"

#include <absl/hash/hash.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostWaitingVisits = 200'000;
constexpr std::size_t kBytesPerBucket = 256;
constexpr std::size_t kAllocatorOverhead = 48;

// A head grows by a ballot for each node that writes to it.
constexpr std::size_t kRoomToGrow = 32;

std::string with_room(const std::string& body) {
  std::string copy;
  copy.reserve(body.size() + kRoomToGrow);
  return std::move(copy.append(body));
}

void prefetch_bytes(const void* start, std::size_t size) {
  constexpr std::size_t kLine = 64;
  const auto* bytes = static_cast<const char*>(start);
  size = std::min(size, 4 * kLine);
  for (std::size_t offset = 0; offset < size; offset += kLine) __builtin_prefetch(bytes + offset);
  __builtin_prefetch(bytes + size);
  // g++ drops calls to a function that only prefetches, as having no effect.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace

std::size_t Partitions::Hash::operator()(const PartitionKey& key) const {
  return absl::Hash<std::string>()(key.head_key());
}

Partitions::Partitions(const Context& context, std::size_t capacity_bytes)
    : context_(context),
      capacity_bytes_(capacity_bytes),
      buckets_(std::bit_floor(std::max<std::size_t>(capacity_bytes / kBytesPerBucket, 1024))),
      index_(Index::bucket_traits(buckets_.data(), buckets_.size())) {}

Partitions::~Partitions() {
  index_.clear();
  oldest_first_.clear_and_dispose(std::default_delete<Partition>());
}

std::size_t Partitions::footprint(const Partition& partition) {
  return sizeof(Partition) + kAllocatorOverhead + partition.key_.head_key().size() +
         (partition.head_ && partition.head_->body ? partition.head_->body->capacity() : 0);
}

template <typename Touches>
Store::Sequence Partitions::last_cold_write(Touches touches) {
  std::erase_if(cold_writes_,
                [&](const ColdWrites& writes) { return context_.store.is_synced(writes.last); });
  Store::Sequence last = 0;
  for (const auto& writes : cold_writes_) {
    if (touches(writes.span)) last = std::max(last, writes.last);
  }
  return last;
}

Partitions::Partition& Partitions::find_or_add(const PartitionKey& key) {
  Index::insert_commit_data place;
  const auto [found, absent] = index_.insert_check(key, Hash(), Equal(), place);
  if (!absent) {
    found->recently_used_ = true;
    return *found;
  }
  auto& partition = *new Partition;
  partition.key_ = key;
  partition.promise = floor_;
  partition.last_write_ =
      last_cold_write([&](const KeySpan& span) { return span.contains(key.head_key()); });
  index_.insert_commit(partition, place);
  oldest_first_.push_back(partition);
  bytes_ += footprint(partition);
  trim_soon();
  return partition;
}

void Partitions::prefetch(std::span<const PartitionKey* const> keys) const {
  boost::container::small_vector<std::size_t, 32> buckets;
  for (const auto* key : keys) {
    buckets.push_back(index_.bucket(*key, Hash()));
    __builtin_prefetch(&buckets_[buckets.back()]);
  }
  const auto for_each_first = [&](auto touch) {
    for (const auto bucket : buckets) {
      if (const auto first = index_.begin(bucket); first != index_.end(bucket)) touch(*first);
    }
  };
  for_each_first([](const Partition& partition) { prefetch_bytes(&partition, sizeof partition); });
  for_each_first([](const Partition& partition) {
    prefetch_bytes(partition.key_.head_key().data(), partition.key_.head_key().size());
    if (partition.head_ && partition.head_->body) {
      prefetch_bytes(partition.head_->body->data(), partition.head_->size());
    }
  });
}

void Partitions::enqueue(Partition& partition, Partition::Visit visit) {
  const bool idle = !partition.queue_;
  if (idle) partition.queue_ = std::make_unique<std::list<Partition::Visit>>();
  partition.queue_->push_back(std::move(visit));
  ++waiting_visits_;
  if (idle) advance(partition);
}

void Partitions::advance(Partition& partition) {
  while (!partition.queue_->empty()) {
    const Need& need = partition.queue_->front().need;
    // What is not in memory is read from the disk, which must first hold every earlier write.
    if (need.head && !partition.head_) {
      return context_.store.when_synced(partition.last_write_,
                                        [this, &partition] { load_head(partition); });
    }
    if (!need.rows.empty()) {
      return context_.store.when_synced(partition.last_write_,
                                        [this, &partition] { load_rows(partition); });
    }
    run_first(partition, {});
  }
  partition.queue_.reset();
}

void Partitions::load_head(Partition& partition) {
  Lookup lookup;
  lookup.keys.push_back(partition.key_.head_key());
  context_.store.read(std::move(lookup), [this, &partition](const Lookup& found) {
    auto head = decode(found.values.front());
    if (!head) return;
    set_head(partition, std::move(*head));
    advance(partition);
  });
}

void Partitions::load_rows(Partition& partition) {
  const Need& need = partition.queue_->front().need;
  Lookup lookup{.budget = kMostRowBytes};
  if (!need.row_bodies) lookup.value_prefix = kRecordHeaderBytes;
  for (const auto& name : need.rows) lookup.keys.push_back(partition.key_.row_key(name));
  context_.store.read(std::move(lookup), [this, &partition](const Lookup& found) {
    Rows rows;
    for (const auto& stored : found.values) {
      auto row = decode(stored);
      if (!row) return;
      rows.push_back(std::move(*row));
    }
    run_first(partition, std::move(rows));
    advance(partition);
  });
}

void Partitions::run_first(Partition& partition, Rows rows) {
  partition.queue_->front().run(partition, std::move(rows));
  partition.queue_->pop_front();
  --waiting_visits_;
}

std::optional<Record> Partitions::decode(const std::optional<std::string>& stored) {
  auto record = stored ? decode_record(*stored) : Record{};
  if (!record) context_.store.fail("a stored record is damaged");
  return record;
}

void Partitions::set_head(Partition& partition, Record head) {
  bytes_ -= footprint(partition);
  // Reusing the buffer keeps old memory off the allocator's free lists, where each use would miss
  // the processor's cache.
  std::string* kept = partition.head_ && partition.head_->body ? &*partition.head_->body : nullptr;
  if (kept != nullptr && head.body && head.size() <= kept->capacity() &&
      kept->capacity() <= 2 * head.size() + kRoomToGrow) {
    kept->assign(*head.body);
    partition.head_->version = head.version;
  } else {
    if (head.body && head.size() < kBulkMessageBytes) head.body = with_room(*head.body);
    partition.head_.emplace(std::move(head));
  }
  bytes_ += footprint(partition);
  trim_soon();
}

void Partitions::write_head(Partition& partition, Record head) {
  partition.promise = std::max(partition.promise, head.version);
  partition.last_write_ = context_.store.put(partition.key_.head_key(), head);
  on_write_(partition.key_, partition.key_.head_key(), head.size());
  set_head(partition, std::move(head));
}

void Partitions::write_row(Partition& partition, std::string_view name, const Record& row) {
  const auto key = partition.key_.row_key(name);
  partition.last_write_ = context_.store.put(key, row);
  on_write_(partition.key_, key, row.size());
}

void Partitions::erase(Partition& partition, std::string_view record_key) {
  if (record_key == partition.key_.head_key()) set_head(partition, Record{});
  partition.last_write_ = context_.store.erase(record_key);
  on_write_(partition.key_, record_key, 0);
}

void Partitions::take_stock(KeySpan span, std::size_t budget, Callback<Stock> run) {
  const auto earlier = last_cold_write([&](const KeySpan& other) { return other.overlaps(span); });
  context_.store.when_synced(earlier, [this, span, budget, run = std::move(run)]() mutable {
    context_.store.scan(span, budget,
                        [this, begin = span.begin, seen = context_.store.last_synced(),
                         run = std::move(run)](ScanPage page) mutable {
                          cold_span_ = whole_tokens({begin, page.end});
                          run({std::move(page), last_evicted_write_ <= seen});
                          cold_span_ = {};
                        });
  });
}

bool Partitions::is_cold(const PartitionKey& key) const {
  return index_.empty() || index_.find(key, Hash(), Equal()) == index_.end();
}

void Partitions::write_cold(const PartitionKey& key, std::string_view record_key,
                            const Record& record) {
  if (record_key == key.head_key()) floor_ = std::max(floor_, record.version);
  note_cold_write(key, context_.store.put(record_key, record));
  on_write_(key, record_key, record.size());
}

void Partitions::erase_cold(const PartitionKey& key, std::string_view record_key) {
  note_cold_write(key, context_.store.erase(record_key));
  on_write_(key, record_key, 0);
}

void Partitions::note_cold_write(const PartitionKey& key, Store::Sequence sequence) {
  INVARIANT(cold_span_.contains(key.head_key()));
  if (cold_writes_.empty() || cold_writes_.back().span != cold_span_) {
    cold_writes_.push_back({cold_span_});
  }
  cold_writes_.back().last = sequence;
}

void Partitions::uncache(const SpanSet& spans) {
  for (const Partition& partition : oldest_first_) {
    if (spans.contains(partition.key_.head_key())) uncache(partition.key_);
  }
}

void Partitions::uncache(const PartitionKey& key) {
  visit(key, {}, [this](Partition& partition, const auto&) {
    if (!context_.store.is_synced(partition.last_write_)) {
      return context_.store.when_synced(partition.last_write_,
                                        [this, key = partition.key_] { uncache(key); });
    }
    bytes_ -= footprint(partition);
    partition.head_.reset();
    bytes_ += footprint(partition);
  });
}

bool Partitions::congested() const {
  return waiting_visits_ > kMostWaitingVisits || context_.store.congested();
}

// Deferred, so that no partition disappears under a visit.
void Partitions::trim_soon() {
  if (bytes_ <= capacity_bytes_ || std::exchange(trim_deferred_, true)) return;
  context_.runtime.defer([this] {
    trim();
    if (bytes_ <= capacity_bytes_) {
      trim_deferred_ = false;
      return;
    }
    // The rest is in use for now.
    context_.runtime.after(5ms, [this] {
      trim_deferred_ = false;
      trim_soon();
    });
  });
}

// Second-chance eviction.
void Partitions::trim() {
  constexpr int kMostSkipsInARow = 256;
  const Instant now = context_.runtime.now();
  for (int skips = 0; bytes_ > capacity_bytes_ && skips < 2 * kMostSkipsInARow;) {
    Partition& partition = oldest_first_.front();
    oldest_first_.pop_front();
    const bool in_use = partition.queue_ || partition.held_until > now ||
                        !context_.store.is_synced(partition.last_write_);
    if (in_use || (std::exchange(partition.recently_used_, false) && skips < kMostSkipsInARow)) {
      oldest_first_.push_back(partition);
      ++skips;
      continue;
    }
    skips = 0;
    floor_ = std::max(floor_, partition.promise);
    last_evicted_write_ = std::max(last_evicted_write_, partition.last_write_);
    bytes_ -= footprint(partition);
    index_.erase_and_dispose(index_.iterator_to(partition), std::default_delete<Partition>());
  }
}

}  // namespace gyre
