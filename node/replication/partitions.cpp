#include "node/replication/partitions.hpp"

#include <algorithm>

#include "node/replication/head.hpp"
#include "ring/support/invariant.hpp"

namespace gyre {
namespace {

constexpr std::size_t kMostWaitingVisits = 200'000;
constexpr std::size_t kMostIdleLines = 4096;

}  // namespace

Partitions::Partitions(Runtime& runtime, ShardStore& store, std::size_t capacity_bytes,
                       Callback<Task> run_for_node)
    : runtime_(runtime),
      store_(store),
      run_for_node_(std::move(run_for_node)),
      cache_(capacity_bytes) {}

template <typename Touches>
Store::Sequence Partitions::last_cold_write(Touches touches) {
  std::erase_if(cold_writes_,
                [&](const ColdWrites& writes) { return store_.is_synced(writes.last); });
  Store::Sequence last = 0;
  for (const auto& writes : cold_writes_) {
    if (touches(writes.span)) last = std::max(last, writes.last);
  }
  return last;
}

HeadCache::Entry& Partitions::find_or_add(const PartitionKey& key) {
  if (auto* found = cache_.use(key.head_key())) return *found;
  auto& entry = cache_.add(key.head_key());
  entry.set_promise(floor_);
  entry.last_write =
      last_cold_write([&](const KeySpan& span) { return span.contains(key.head_key()); });
  trim_soon();
  return entry;
}

HeadCache::Entry& Partitions::entry_of(Line& line) {
  if (std::exchange(line.trims, trims_) != trims_) line.entry = cache_.find(line.key.head_key());
  return line.entry->latest();
}

void Partitions::enqueue(const PartitionKey& key, HeadCache::Entry& entry, Visit visit) {
  if (waiting_visits_++ == 0 && lines_.size() > kMostIdleLines) {
    lines_.clear();
    free_lines_.clear();
  }
  if (entry.line != 0) return lines_[entry.line - 1].visits.push_back(std::move(visit));
  if (free_lines_.empty()) {
    free_lines_.push_back(&lines_.emplace_back());
    lines_.back().number = static_cast<std::uint32_t>(lines_.size());
  }
  Line& line = *free_lines_.back();
  free_lines_.pop_back();
  entry.line = line.number;
  line.key = key;
  line.entry = &entry;
  line.trims = trims_;
  line.visits.push_back(std::move(visit));
  advance(line);
}

void Partitions::advance(Line& line) {
  while (!line.visits.empty()) {
    const Need& need = line.visits.front().need;
    const auto& entry = entry_of(line);
    if (!need.is_met_by(entry)) {
      // What is not in memory is read from the disk, which must first hold every earlier write.
      store_.hasten(entry.last_write);
      if (need.head && !entry.has_head())
        return store_.when_synced(entry.last_write, [this, &line] { load_head(line); });
      return store_.when_synced(entry.last_write, [this, &line] { load_rows(line); });
    }
    if (!try_run_first(line, {})) return;
  }
  entry_of(line).line = 0;
  free_lines_.push_back(&line);
}

void Partitions::load_head(Line& line) {
  if (awaiting_heads_.empty()) runtime_.defer([this] { load_heads(); });
  awaiting_heads_.push_back(&line);
}

void Partitions::load_heads() {
  Lookup lookup;
  lookup.keys.reserve(awaiting_heads_.size());
  for (const Line* line : awaiting_heads_) lookup.keys.emplace_back(line->key.head_key());
  store_.read(std::move(lookup),
              [this, lines = std::exchange(awaiting_heads_, {})](const Lookup& found) {
                for (std::size_t i = 0; i < lines.size(); ++i) {
                  const auto head = view(found.values[i]);
                  if (!head) return;
                  set_head(entry_of(*lines[i]), head);
                  advance(*lines[i]);
                }
              });
}

void Partitions::load_rows(Line& line) {
  const Need& need = line.visits.front().need;
  Lookup lookup{.budget = kMostRowBytes};
  if (!need.row_bodies) lookup.value_prefix = kRecordHeaderBytes;
  for (const auto& name : need.rows) lookup.keys.push_back(line.key.row_key(name));
  store_.read(std::move(lookup), [this, &line](const Lookup& found) {
    Rows rows;
    for (const auto& stored : found.values) {
      const auto row = view(stored);
      if (!row) return;
      rows.push_back(copy_of(*row));
    }
    if (try_run_first(line, std::move(rows))) advance(line);
  });
}

// If it returns false, the line is advanced for the caller.
bool Partitions::try_run_first(Line& line, Rows rows) {
  if (!line.visits.front().for_node) return run_first(line, std::move(rows)), true;
  run_for_node_([this, &line, rows = std::move(rows)]() mutable {
    run_first(line, std::move(rows));
    while (!line.visits.empty() && line.visits.front().need.is_met_by(entry_of(line))) {
      run_first(line, {});
    }
    advance(line);
  });
  return false;
}

void Partitions::run_first(Line& line, Rows rows) {
  Partition partition(line.key, entry_of(line));
  line.visits.front().run(partition, std::move(rows));
  line.visits.pop_front();
  --waiting_visits_;
}

std::optional<RecordView> Partitions::view(const std::optional<std::string>& stored) {
  const auto record = stored ? view_record(*stored) : RecordView{};
  if (!record) store_.fail("a stored record is damaged");
  return record;
}

void Partitions::set_head(HeadCache::Entry& entry, const std::optional<RecordView>& head) {
  cache_.set_head(entry, head);
  trim_soon();
}

void Partitions::write_head(Partition& partition, const Record& head, Haste haste) {
  partition.raise_promise(head.version);
  partition.entry().last_write = store_.put(partition.key_, partition.key_.head_key(), head, haste);
  set_head(partition.entry(), view_of(head));
}

void Partitions::write_row(Partition& partition, std::string_view name, const Record& row) {
  partition.entry().last_write = store_.put(partition.key_, partition.key_.row_key(name), row);
}

void Partitions::erase(Partition& partition, std::string_view record_key) {
  if (record_key == partition.key_.head_key()) set_head(partition.entry(), RecordView{});
  partition.entry().last_write = store_.erase(partition.key_, record_key);
}

void Partitions::write_cold(const PartitionKey& key, std::string_view record_key,
                            const Record& record) {
  if (record_key == key.head_key()) floor_ = std::max(floor_, record.version);
  note_cold_write(key, store_.put(key, record_key, record));
}

void Partitions::erase_cold(const PartitionKey& key, std::string_view record_key) {
  note_cold_write(key, store_.erase(key, record_key));
}

void Partitions::note_cold_write(const PartitionKey& key, Store::Sequence sequence) {
  INVARIANT(cold_span_.contains(key.head_key()));
  if (cold_writes_.empty() || cold_writes_.back().span != cold_span_) {
    cold_writes_.push_back({cold_span_});
  }
  cold_writes_.back().last = sequence;
}

void Partitions::when_cold_writes_synced(const KeySpan& span, Task task) {
  store_.when_synced(last_cold_write([&](const KeySpan& other) { return other.overlaps(span); }),
                     [this, task = std::move(task)]() mutable { run_for_node_(std::move(task)); });
}

void Partitions::uncache(const SpanSet& spans) {
  std::vector<PartitionKey> keys;
  cache_.for_each([&](const HeadCache::Entry& entry) {
    if (spans.contains(entry.key())) keys.push_back(PartitionKey::of_record(entry.key()).value());
  });
  for (const auto& key : keys) uncache(key);
}

void Partitions::uncache(const PartitionKey& key) {
  visit(key, {}, [this](Partition& partition, const auto&) {
    if (store_.is_synced(partition.last_write())) return set_head(partition.entry(), std::nullopt);
    store_.when_synced(partition.last_write(), [this, key = partition.key_] { uncache(key); });
  });
}

bool Partitions::congested() const {
  return waiting_visits_ > kMostWaitingVisits || store_.congested();
}

// Deferred, so that no entry disappears under a visit.
void Partitions::trim_soon() {
  if (!cache_.needs_trim() || std::exchange(trim_deferred_, true)) return;
  runtime_.defer([this] {
    trim();
    trim_deferred_ = cache_.needs_trim();
    if (!trim_deferred_) return;
    // The rest is in use for now.
    runtime_.after(5ms, [this] {
      trim_deferred_ = false;
      trim_soon();
    });
  });
}

void Partitions::trim() {
  ++trims_;
  cache_.trim([this, now = runtime_.lately()](const HeadCache::Entry& entry) {
    if (entry.line != 0 || entry.held_until > now || !store_.is_synced(entry.last_write)) {
      return false;
    }
    floor_ = std::max(floor_, entry.promise());
    last_evicted_write_ = std::max(last_evicted_write_, entry.last_write);
    return true;
  });
}

}  // namespace gyre
