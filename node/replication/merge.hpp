#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node/replication/head.hpp"
#include "node/wire/messages.hpp"

namespace gyre {

// A partition as a majority of its replicas describe it.
struct Merged {
  Ballot version;  // The highest among the heads.
  // That head. Its changes are only those that some replica has yet to apply, without bodies.
  Head head;
  // The highest version of each row that was fetched or came with a change.
  std::map<std::string, Record, std::less<>> rows;
  // Every replica reported that head and no newer row, so this state is chosen.
  bool chosen = false;
  // Some replica lacks a row that another has, and the head does not carry. It may have purged the
  // row's tombstone after the other answered, which only a promise rules out.
  bool maybe_purged = false;
  std::size_t dropped = 0;  // The changes that `head` no longer needs.
};

// Whether a replica with `row` has missed a change to it that the head no longer carries.
bool has_missed(const Merged& merged, const std::string& name, const Record& row);

// The one with the highest head, in full if any has that.
const Snapshot& highest_of(std::span<const Snapshot> snapshots);

// Fills the fresh `merged`. `row_names` ascend, and each snapshot has one row for each. False if a
// head is undecodable, or the highest is withheld.
[[nodiscard]] bool merge(std::span<const Snapshot> snapshots,
                         const std::vector<std::string>& row_names, Merged& merged);

}  // namespace gyre
