#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/unordered_set.hpp>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "node/replication/span_set.hpp"
#include "node/wire/context.hpp"

namespace gyre {

// The most row bytes that one visit, and so one round, can read.
inline constexpr std::size_t kMostRowBytes = std::size_t{168} << 20U;

// This replica's partitions: their promises, their cached heads, and ordered access to each.
// All writes to records pass through here.
class Partitions {
 public:
  // What a visit needs from the disk.
  struct Need {
    bool head = false;
    std::vector<std::string> rows;
    bool row_bodies = true;  // Else only their versions.
  };

  // The rows needed, in order. Fewer if they passed kMostRowBytes.
  using Rows = std::vector<Record>;

  class Partition
      : public boost::intrusive::list_base_hook<>,
        public boost::intrusive::unordered_set_base_hook<boost::intrusive::store_hash<true>> {
   public:
    const PartitionKey& key() const { return key_; }
    const Record& head() const { return *head_; }  // Only if the visit needed it.
    bool is_known_to_hold(const Ballot& version) const {
      return head_ && head_->version == version;
    }
    Store::Sequence last_write() const { return last_write_; }

    // This or the replica's fence is at least the head's version. Eviction can raise it, but
    // nothing lowers it.
    Ballot promise;
    // Until then, rivals of the promised attempt wait their turn.
    Instant held_until;

   private:
    friend Partitions;
    struct Visit {
      Need need;
      Callback<Partition&, Rows> run;
    };

    PartitionKey key_;
    std::optional<Record> head_;
    Store::Sequence last_write_ = 0;
    std::unique_ptr<std::list<Visit>> queue_;  // Set while its first visit waits for the disk.
    bool recently_used_ = false;
  };

  Partitions(const Context& context, std::size_t capacity_bytes);
  ~Partitions();
  Partitions(const Partitions&) = delete;
  Partitions& operator=(const Partitions&) = delete;

  // Calls `run(partition, rows)`, at once or later. Visits to a partition run in the order asked
  // for, and each sees a head and rows that reflect exactly the writes before it, synced or not.
  template <typename Run>
  void visit(const PartitionKey& key, Need need, Run run) {
    Partition& partition = find_or_add(key);
    if (!partition.queue_ && is_at_hand(partition, need)) return run(partition, Rows());
    enqueue(partition, {std::move(need), std::move(run)});
  }

  // Brings these partitions into the processor's cache. Fetching many at once overlaps the misses,
  // which otherwise are most of a replica's work.
  void prefetch(std::span<const PartitionKey* const> keys) const;

  // Only from within a visit.
  void write_head(Partition& partition, Record head);
  void write_row(Partition& partition, std::string_view name, const Record& row);
  void erase(Partition& partition, std::string_view record_key);

  // Bulk work writes past the cache, to partitions that are not in memory: they are cold. It takes
  // stock of a span, and writes there only from within `run`. A span has one such writer at a time.
  struct Stock {
    ScanPage page;
    // The page has every write so far to the partitions that are cold. Else some were written and
    // evicted during the scan.
    bool current = false;
  };
  void take_stock(KeySpan span, std::size_t budget, Callback<Stock> run);
  bool is_cold(const PartitionKey& key) const;
  void write_cold(const PartitionKey& key, std::string_view record_key, const Record& record);
  void erase_cold(const PartitionKey& key, std::string_view record_key);

  // `on_write` hears of every record written or erased from now on, and of its size.
  void watch_writes(Callback<const PartitionKey&, std::string_view, std::size_t> on_write) {
    on_write_ = std::move(on_write);
  }

  // Drops the cached heads in `spans`, since the disk may no longer have them.
  void uncache(const SpanSet& spans);

  // Too many visits are waiting for more requests to be admitted.
  bool congested() const;

  std::size_t bytes() const { return bytes_; }

 private:
  struct Hash;
  struct Equal;
  using Index = boost::intrusive::unordered_set<
      Partition, boost::intrusive::hash<Hash>, boost::intrusive::equal<Equal>,
      boost::intrusive::power_2_buckets<true>, boost::intrusive::compare_hash<true>>;
  struct Hash {
    std::size_t operator()(const PartitionKey& key) const;
    std::size_t operator()(const Partition& partition) const { return (*this)(partition.key()); }
  };
  struct Equal {
    bool operator()(const PartitionKey& a, const Partition& b) const { return a == b.key(); }
    bool operator()(const Partition& a, const Partition& b) const { return a.key() == b.key(); }
  };

  struct ColdWrites {
    KeySpan span;  // Of whole partitions.
    Store::Sequence last = 0;
  };

  static bool is_at_hand(const Partition& partition, const Need& need) {
    return need.rows.empty() && (!need.head || partition.head_);
  }
  static std::size_t footprint(const Partition& partition);

  Partition& find_or_add(const PartitionKey& key);
  template <typename Touches>
  Store::Sequence last_cold_write(Touches touches);
  void note_cold_write(const PartitionKey& key, Store::Sequence sequence);
  void enqueue(Partition& partition, Partition::Visit visit);
  void advance(Partition& partition);
  void load_head(Partition& partition);
  void load_rows(Partition& partition);
  void run_first(Partition& partition, Rows rows);
  std::optional<Record> decode(const std::optional<std::string>& stored);
  void set_head(Partition& partition, Record head);
  void uncache(const PartitionKey& key);
  void trim_soon();
  void trim();

  Context context_;
  std::size_t capacity_bytes_;
  Ballot floor_;  // The promise of every partition that is not in memory.
  // Sized once from the capacity, since growing a table this large would stall the loop.
  std::vector<Index::bucket_type> buckets_;
  Index index_;
  boost::intrusive::list<Partition> oldest_first_;  // Owns them.
  Callback<const PartitionKey&, std::string_view, std::size_t> on_write_ = [](auto&&...) {};
  KeySpan cold_span_;                    // Where cold writes may be made just now.
  std::vector<ColdWrites> cold_writes_;  // Those that may be unsynced: a few for each writer.
  Store::Sequence last_evicted_write_ = 0;
  std::size_t bytes_ = 0;
  std::size_t waiting_visits_ = 0;
  bool trim_deferred_ = false;
};

}  // namespace gyre
