#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/keys.hpp"
#include "storage/record.hpp"

namespace gyre {

// A write to a row, riding in the head until a majority has it among its rows.
struct RowChange {
  std::string name;
  Record row;
  // This replica's own mark: its row is at least this new, and the body here has been emptied.
  bool applied = false;
  GYRE_FIELDS(name, row, applied)

  bool well_formed() const { return is_row_name(name); }

  void mark_applied() {
    applied = true;
    if (row.body) row.body.emplace();
  }
};

// The state that a partition's replicas agree on. Its ballot is the version of its record.
struct Head {
  std::optional<std::string> value;
  // For each node, the last of its attempts that changed the partition. A coordinator that retries
  // looks here to see whether it has already succeeded.
  std::vector<Ballot> applied;
  Ballot forgot;                   // The highest ballot pruned from `applied`.
  Ballot changed;                  // The last attempt that changed the partition.
  std::vector<RowChange> changes;  // Ascending by name.
  GYRE_FIELDS(value, applied, forgot, changed, changes)

  bool well_formed() const;

  // Null if it carries none for that row.
  const RowChange* change(std::string_view name) const;
  RowChange* change(std::string_view name);

  // Records that the attempt `ballot` changes the partition.
  void note_change(const Ballot& ballot);
};

std::string encode_head(const Head& head);

// A record never written gives an empty head, and an undecodable one nothing.
std::optional<Head> decode_head(const Record& record);

// Whether a head's record is known to carry no row changes, which is quicker than decoding it.
bool carries_no_changes(const Record& record);

// Appends the bytes with which a head ends if the attempt `version` changed it, and it has
// forgotten nothing and carries no changes.
void append_usual_ending(std::string& bytes, const Ballot& version);

}  // namespace gyre
