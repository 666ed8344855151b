#include "node/sync/installer.hpp"

#include <algorithm>
#include <utility>

#include "node/replication/head.hpp"
#include "node/sync/settle.hpp"

namespace gyre {
namespace {

// A replica that stays has about as much there as the page brings.
constexpr std::size_t kStockBytes = 2 * std::size_t{kMostPageBytes};

}  // namespace

Installer::Installer(Sync& sync, SyncReason reason)
    : sync_(sync),
      reason_(reason),
      purged_(sync.purged_under_pulls.emplace(sync.purged_under_pulls.end())) {}

Installer::~Installer() {
  sync_.purged_under_pulls.erase(purged_);
}

void Installer::install(std::vector<Finding> findings, Callback<bool> done) {
  if (reason_ != SyncReason::handoff || findings.empty()) {
    return visit_each(std::move(findings), std::move(done));
  }
  const KeySpan span{findings.front().key, key_after(findings.back().key)};
  sync_.shards.take_stock(span, kStockBytes,
                          scope_.bind([this, findings = std::move(findings),
                                       done = std::move(done)](const Shards::Stock& stock) mutable {
                            install_cold(findings, stock);
                            visit_each(std::move(findings), std::move(done));
                          }));
}

// A handoff brings mostly what this replica lacks and nobody is using. One scan then stands in for
// a lookup of each record, and the cache is left to the clients. Removes the findings that are
// done.
void Installer::install_cold(std::vector<Finding>& findings, const Shards::Stock& stock) {
  // A mend may have changed the span since the scan.
  if (!stock.current || sync_.shards.doubts().additions() != doubts_then_.additions()) return;
  sync_.context.store.allow_split();
  auto entry = stock.page.entries.begin();
  std::vector<Finding> left;
  for (auto& found : findings) {
    while (entry != stock.page.entries.end() && entry->key < found.key) ++entry;
    const bool has_it = entry != stock.page.entries.end() && entry->key == found.key;
    const auto own = has_it ? view_record(entry->value) : RecordView();
    if (found.key >= stock.page.end || !own || !take_cold(found, own->version)) {
      left.push_back(std::move(found));
    }
  }
  findings = std::move(left);
}

bool Installer::take_cold(const Finding& found, const Ballot& own) {
  const auto partition = PartitionKey::of_record(found.key);
  if (!partition || !found.unanimous() || !may_write(*partition)) return false;
  Shard& shard = sync_.shards.of(*partition);
  if (!shard.partitions.is_cold(*partition)) return false;
  if (own >= found.record.version) return true;
  if (own != Ballot()) return false;
  if (found.key == partition->head_key()) {
    if (!carries_no_changes(view_of(found.record))) return false;
    shard.replica.remember(found.record.version);
  }
  shard.partitions.write_cold(*partition, found.key, found.record);
  ++changed_;
  return true;
}

void Installer::visit_each(std::vector<Finding> findings, Callback<bool> done) {
  const Join join(scope_.bind(std::move(done)));
  for (auto& found : by_partition(std::move(findings))) {
    if (!found.rows.empty()) merge_rows(found, join);
    if (found.head) take_head(found.partition, std::move(*found.head), join);
  }
  sync_.context.runtime.defer([join] { join.end(); });
}

bool Installer::may_write(const PartitionKey& partition) const {
  const std::string key(partition.head_key());
  if (purged_->contains(key)) return false;
  if (mends(reason_)) return true;
  // What is in doubt is left to the mend, which replaces all of it.
  const SpanSet& doubts = sync_.shards.doubts();
  if (doubts.contains(key) || doubts_then_.contains(key)) return false;
  // A mend since the page was asked for may have taken the place of a purge.
  return reason_ == SyncReason::handoff || doubts.additions() == doubts_then_.additions();
}

void Installer::merge_rows(PartitionItems<Finding>& found, const Join& join) {
  join.begin();
  Partitions::Need need{.rows = found.row_names(), .row_bodies = false};
  sync_.shards.visit(found.partition, std::move(need),
                     scope_.bind([this, join, rows = std::move(found.rows)](
                                     Partition& partition, const Partitions::Rows& own) {
                       if (!may_write(partition.key())) return join.end();
                       for (std::size_t i = 0; i < own.size(); ++i) {
                         if (rows[i].record.version <= own[i].version) continue;
                         sync_.shards.of(partition.key())
                             .partitions.write_row(partition, partition.key().row_name(rows[i].key),
                                                   rows[i].record);
                         ++changed_;
                       }
                       join.end();
                     }));
}

bool Installer::needs_nothing(const Ballot& own, const Ballot& highest, bool chosen) const {
  const Standing& standing = sync_.context.standing;
  // A head from the joint epoch was built on a majority of the old set. One above a chosen ballot
  // descends from it.
  if (reason_ == SyncReason::handoff)
    return own.epoch == standing.epoch() || (chosen && own >= highest);
  if (mends(reason_)) return false;
  if (chosen && own <= highest) return own == highest;
  return is_young(standing, std::max(own, highest));
}

void Installer::take_head(const PartitionKey& key, Finding found, const Join& join) {
  // The source marked some changes as applied, which must be as true here.
  Partitions::Need need{.head = !mends(reason_), .row_bodies = false};
  std::vector<Ballot> marked;
  const bool copies = found.unanimous() || reason_ == SyncReason::mend_from_all;
  const auto decoded = copies ? decode_head(found.record) : std::nullopt;
  if (decoded) {
    for (const auto& change : decoded->changes) {
      if (!change.applied) continue;
      need.rows.push_back(change.name);
      marked.push_back(change.row.version);
    }
  }
  join.begin();
  sync_.shards.visit(
      key, std::move(need),
      scope_.bind([this, join, head = std::move(found.record), marked = std::move(marked),
                   chosen = decoded.has_value()](Partition& partition,
                                                 const Partitions::Rows& rows) {
        const Ballot own = mends(reason_) ? Ballot() : partition.head().version;
        if (!may_write(partition.key()) || needs_nothing(own, head.version, chosen))
          return join.end();
        ++changed_;
        const bool has_rows =
            std::equal(marked.begin(), marked.end(), rows.begin(), rows.end(),
                       [](const Ballot& mark, const Record& row) { return row.version >= mark; });
        if (!chosen || !has_rows || own > head.version) {
          if (reason_ == SyncReason::mend_from_all) return join.end(false);
          return settle(sync_, partition.key(), [join](bool settled) { join.end(settled); });
        }
        sync_.shards.of(partition.key()).replica.install_chosen(partition, head);
        join.end();
      }));
}

}  // namespace gyre
