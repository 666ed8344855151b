#include "node/replication/merge.hpp"

#include <algorithm>
#include <utility>

namespace gyre {
namespace {

void keep_newer(Merged& merged, const std::string& name, const Record& row) {
  auto& kept = merged.rows[name];
  if (row.version > kept.version) kept = row;
}

// Drops the changes that all these replicas have applied, and moves the others' bodies to the rows.
// A majority then has every change that no head carries.
bool settle_changes(Merged& merged, std::span<const Snapshot> snapshots,
                    const std::vector<std::string>& row_names) {
  std::vector<Head> heads;
  for (const auto& snapshot : snapshots) {
    auto head = snapshot.withholds_head() ? Head() : decode_head(snapshot.head);
    if (!head) return false;
    heads.push_back(std::move(*head));
  }
  merged.dropped = std::erase_if(merged.head.changes, [&](const RowChange& change) {
    const auto fetched = std::lower_bound(row_names.begin(), row_names.end(), change.name);
    const bool was_fetched = fetched != row_names.end() && *fetched == change.name;
    const auto row_index = static_cast<std::size_t>(fetched - row_names.begin());
    bool applied_by_all = true;
    for (std::size_t i = 0; i < heads.size(); ++i) {
      const RowChange* theirs = heads[i].change(change.name);
      if (theirs != nullptr && theirs->row.version != change.row.version) theirs = nullptr;
      if (theirs != nullptr && (!theirs->applied || !theirs->row.body)) {
        keep_newer(merged, change.name, theirs->row);
      }
      applied_by_all &= (theirs != nullptr && theirs->applied) ||
                        (was_fetched && snapshots[i].rows[row_index].version >= change.row.version);
    }
    return applied_by_all;
  });
  for (auto& change : merged.head.changes) {
    change = {std::move(change.name), {change.row.version}};
  }
  return true;
}

}  // namespace

bool has_missed(const Merged& merged, const std::string& name, const Record& row) {
  return row.version < merged.rows.at(name).version && merged.head.change(name) == nullptr;
}

const Snapshot& highest_of(std::span<const Snapshot> snapshots) {
  return *std::ranges::max_element(snapshots, [](const Snapshot& a, const Snapshot& b) {
    if (a.head.version != b.head.version) return a.head.version < b.head.version;
    return a.withholds_head() && !b.withholds_head();
  });
}

bool merge(std::span<const Snapshot> snapshots, const std::vector<std::string>& row_names,
           Merged& merged) {
  const Record& highest = highest_of(snapshots).head;
  merged.version = highest.version;
  if (!decode_head(view_of(highest), merged.head)) return false;

  merged.chosen = true;
  for (const auto& snapshot : snapshots) {
    merged.chosen &= snapshot.head.version == merged.version;
    // A purge took with it the record of who had changed the partition.
    if (!highest.body) {
      merged.head.forgot = std::max(merged.head.forgot, snapshot.purge_floor.value_or(Ballot()));
    }
    for (std::size_t i = 0; i < row_names.size(); ++i) {
      keep_newer(merged, row_names[i], snapshot.rows[i]);
      merged.chosen &= snapshot.rows[i].version <= merged.version;
    }
  }
  if (!merged.head.changes.empty() && !settle_changes(merged, snapshots, row_names)) {
    return false;
  }
  for (const auto& snapshot : snapshots) {
    for (std::size_t i = 0; i < row_names.size(); ++i) {
      const Record& row = snapshot.rows[i];
      merged.maybe_purged |= row.version == Ballot() && has_missed(merged, row_names[i], row);
    }
  }
  return true;
}

}  // namespace gyre
