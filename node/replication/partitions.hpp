#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "node/replication/head_cache.hpp"
#include "node/replication/shard_store.hpp"
#include "node/replication/span_set.hpp"

namespace gyre {

// The most row bytes that one visit, and so one round, can read.
inline constexpr std::size_t kMostRowBytes = std::size_t{168} << 20U;

// A shard's partitions: their promises, their cached heads, and ordered access to each.
// All writes to records pass through here.
class Partitions {
 public:
  // What a visit needs from the disk.
  struct Need {
    bool head = false;
    std::vector<std::string> rows;
    bool row_bodies = true;  // Else only their versions.

    bool is_met_by(const HeadCache::Entry& entry) const {
      return rows.empty() && (!head || entry.has_head());
    }
  };

  // The rows needed, in order. Fewer if they passed kMostRowBytes.
  using Rows = std::vector<Record>;

  // Valid during a visit.
  class Partition {
   public:
    const PartitionKey& key() const { return key_; }

    // Only if the visit needed it, and until the head is written.
    RecordView head() const { return entry().head(); }
    bool is_known_to_hold(const Ballot& version) const {
      return entry().has_head() && head().version == version;
    }
    Store::Sequence last_write() const { return entry().last_write; }

    // This or the replica's fence is at least the head's version. Eviction can raise it, but
    // nothing lowers it.
    Ballot promise() const { return entry().promise(); }
    void raise_promise(const Ballot& ballot) { entry().set_promise(std::max(promise(), ballot)); }

    // Until then, rivals of the promised attempt wait their turn.
    Instant held_until() const { return entry().held_until; }
    void hold_until(Instant until) { entry().held_until = until; }

   private:
    friend Partitions;
    Partition(const PartitionKey& key, HeadCache::Entry& entry) : key_(key), entry_(entry) {}
    HeadCache::Entry& entry() const { return entry_.latest(); }

    const PartitionKey& key_;
    HeadCache::Entry& entry_;
  };

  // `run_for_node` runs a task, at once or later, where both this and the node's other parts may be
  // used.
  Partitions(Runtime& runtime, ShardStore& store, std::size_t capacity_bytes,
             Callback<Task> run_for_node);

  // Calls `run(partition, rows)`, at once or later. Visits to a partition run in the order asked
  // for, and each sees a head and rows that reflect exactly the writes before it, synced or not.
  template <typename Run>
  void visit(const PartitionKey& key, Need need, Run run, bool for_node = false) {
    HeadCache::Entry& entry = find_or_add(key);
    if (entry.line != 0 || !need.is_met_by(entry)) {
      return enqueue(key, entry, {std::move(need), std::move(run), for_node});
    }
    Partition partition(key, entry);
    run(partition, Rows());
  }

  void prefetch(std::span<const std::string_view> head_keys) const { cache_.prefetch(head_keys); }

  // Only from within a visit.
  void write_head(Partition& partition, const Record& head, Haste haste = Haste::prompt);
  void write_row(Partition& partition, std::string_view name, const Record& row);
  void erase(Partition& partition, std::string_view record_key);

  // Bulk work writes past the cache, to partitions that are not in memory: they are cold. It does
  // so only within the span that is open, which has one such writer at a time.
  bool is_cold(const PartitionKey& key) const { return cache_.find(key.head_key()) == nullptr; }
  void open_cold_span(KeySpan span) { cold_span_ = std::move(span); }
  void write_cold(const PartitionKey& key, std::string_view record_key, const Record& record);
  void erase_cold(const PartitionKey& key, std::string_view record_key);

  // `task` is run for the node.
  void when_cold_writes_synced(const KeySpan& span, Task task);

  // A mark of the writes that a scan begun now will see, and whether the partitions that are cold
  // have had no others.
  Store::Sequence mark() const { return store_.last_synced(); }
  bool evicted_none_since(Store::Sequence mark) const { return last_evicted_write_ <= mark; }

  // Drops the cached heads in `spans`, since the disk may no longer have them.
  void uncache(const SpanSet& spans);

  // Too many visits are waiting for more requests to be admitted.
  bool congested() const;

  std::size_t bytes() const { return cache_.bytes(); }

 private:
  struct Visit {
    Need need;
    Callback<Partition&, Rows> run;
    bool for_node = false;
  };

  // The visits to a partition, of which the first waits for the disk.
  struct Line {
    std::uint32_t number = 0;
    PartitionKey key;
    std::deque<Visit> visits;
    HeadCache::Entry* entry = nullptr;  // Good until the next trim.
    std::uint64_t trims = 0;
  };

  struct ColdWrites {
    KeySpan span;  // Of whole partitions.
    Store::Sequence last = 0;
  };

  HeadCache::Entry& find_or_add(const PartitionKey& key);
  HeadCache::Entry& entry_of(Line& line);
  template <typename Touches>
  Store::Sequence last_cold_write(Touches touches);
  void note_cold_write(const PartitionKey& key, Store::Sequence sequence);
  void enqueue(const PartitionKey& key, HeadCache::Entry& entry, Visit visit);
  void advance(Line& line);
  void load_head(Line& line);
  void load_heads();
  void load_rows(Line& line);
  bool try_run_first(Line& line, Rows rows);
  void run_first(Line& line, Rows rows);
  std::optional<RecordView> view(const std::optional<std::string>& stored);
  void set_head(HeadCache::Entry& entry, const std::optional<RecordView>& head);
  void uncache(const PartitionKey& key);
  void trim_soon();
  void trim();

  Runtime& runtime_;
  ShardStore& store_;
  Callback<Task> run_for_node_;
  HeadCache cache_;
  Ballot floor_;            // The promise of every partition that is not in memory.
  std::deque<Line> lines_;  // Numbered from 1.
  std::vector<Line*> free_lines_;
  std::vector<Line*> awaiting_heads_;    // They are read together, at the end of the turn.
  KeySpan cold_span_;                    // Where cold writes may be made just now.
  std::vector<ColdWrites> cold_writes_;  // Those that may be unsynced: a few for each writer.
  Store::Sequence last_evicted_write_ = 0;
  std::size_t waiting_visits_ = 0;
  std::uint64_t trims_ = 0;
  bool trim_deferred_ = false;
};

}  // namespace gyre
