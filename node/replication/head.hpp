#pragma once

#include <boost/container/small_vector.hpp>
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
  boost::container::small_vector<Ballot, 3> applied;
  Ballot forgot;                   // The highest ballot pruned from `applied`.
  std::vector<RowChange> changes;  // Ascending by name.

  // The last attempt that changed the partition.
  Ballot changed() const { return applied.empty() ? Ballot() : applied.back(); }

  // Null if it carries none for that row.
  const RowChange* change(std::string_view name) const;
  RowChange* change(std::string_view name);

  // Records that the attempt `ballot` changes the partition.
  void note_change(const Ballot& ballot);
};

inline RecordView view_of(const Record& record) {
  return {record.version, record.body};
}

inline Record copy_of(const RecordView& record) {
  return {record.version, std::optional<std::string>(record.body)};
}

// The body of a record of that version, and of no other.
std::string encode_head(const Head& head, const Ballot& version);

// A record never written gives an empty head, and an undecodable one nothing.
std::optional<Head> decode_head(const RecordView& record);
inline std::optional<Head> decode_head(const Record& record) {
  return decode_head(view_of(record));
}

// Likewise, into a fresh `head`.
[[nodiscard]] bool decode_head(const RecordView& record, Head& head);

// Whether a head's record is known to carry no row changes, which is quicker than decoding it.
bool carries_no_changes(const RecordView& record);

}  // namespace gyre
