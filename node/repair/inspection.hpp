#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "ring/support/time.hpp"
#include "storage/store.hpp"

// Reads stored records for what repair needs to know of them.
namespace gyre {

// When something can be cleared away, or the first of several things.
struct Due {
  std::uint64_t dead_since = std::numeric_limits<std::uint64_t>::max();  // A ballot's counter.
  WallTime expires = WallTime::max();

  void add(const Due& other) {
    dead_since = std::min(dead_since, other.dead_since);
    expires = std::min(expires, other.expires);
  }
};

// What may be cleared away now. As constructed, nothing.
struct Deadline {
  std::uint64_t dead_before = 0;
  WallTime now = WallTime::min();

  bool has_outlived_grace(const Due& due) const { return due.dead_since < dead_before; }
  bool has_expired(const Due& due) const { return due.expires <= now; }
  bool is_due(const Due& due) const { return has_outlived_grace(due) || has_expired(due); }
};

struct Inspected {
  std::string key;
  Ballot version;
  std::size_t bytes = 0;
  Due due;
  // What is dead is not the record, but row changes that its head should stop carrying. Otherwise
  // it is a tombstone: a row without a body, or a head with neither value nor rows.
  bool untidy = false;
};

struct InspectedPage {
  std::vector<Inspected> records;
  std::string end;
};

void inspect_page(Store& store, const KeySpan& span, Callback<InspectedPage> done);

}  // namespace gyre
