#pragma once

#include <cstdint>

#include "storage/store.hpp"

namespace gyre {

struct Census {
  std::uint64_t keys = 0;
  std::uint64_t tombstones = 0;  // Deleted keys that still have a record.
  std::uint64_t rows = 0;
};

// Counts what this node's store holds in `span`, a page at a time. Not a snapshot.
void take_census(Store& store, const KeySpan& span, Callback<Census> done);

}  // namespace gyre
