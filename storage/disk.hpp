#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ring/support/callback.hpp"
#include "storage/group.hpp"
#include "storage/keys.hpp"

namespace gyre {

// Keys to read, and then what was found.
struct Lookup {
  std::vector<std::string> keys;
  std::size_t value_prefix = std::string::npos;  // Only so much of each value is wanted.
  std::size_t budget = std::numeric_limits<std::size_t>::max();

  // One for each key, unless the values' bytes passed the budget: then fewer.
  std::vector<std::optional<std::string>> values;

  // Set by the store, one for each key: the edit that the tables may not have yet.
  std::vector<std::optional<Edit>> recent;

  // Fills `values`. `get` gives a key's optional value in the tables.
  template <typename Get>
  void fill(Get get) {
    std::size_t bytes = 0;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      std::optional<std::string> value;
      if (!recent[i]) {
        value = get(keys[i]);
        if (value && value->size() > value_prefix) value = value->substr(0, value_prefix);
      } else if (recent[i]->value) {
        value = recent[i]->value->substr(0, value_prefix);
      }
      bytes += value ? value->size() : 0;
      if (bytes > budget) return;
      values.push_back(std::move(value));
    }
  }
};

// Consecutive entries of a span.
struct ScanPage {
  struct Entry {
    std::string key;
    std::string value;
  };
  std::vector<Entry> entries;
  std::string end;  // The page covers the span up to this key: the span's own end if it is all.
};

// The cause, if an operation failed.
using DiskError = std::optional<std::string>;

// A journal, which makes writes durable quickly, and ordered tables, which take them in later and
// in bulk. When a Disk is opened, its tables have everything that was ever journaled.
//
// Event-loop thread only. Each `done` runs later, on that thread. Damaged data is an error, never
// an answer. After an error no further write may be tried. Keys that begin with # are its own.
class Disk {
 public:
  virtual ~Disk() = default;

  // Adds to the journal's open segment; one call at a time. Success survives power loss. Otherwise
  // all of the group or none of it is there.
  virtual void append(std::shared_ptr<const Group> group, Callback<DiskError> done) = 0;

  // Closes the open segment, whose groups these are, and writes it to the tables. One call at a
  // time, and not during an append. Reads may see any part of it until it is done.
  virtual void absorb(Segment segment, Callback<DiskError> done) = 0;

  virtual void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) = 0;

  // Reads the tables alone. Stops after the entry that passes `budget` bytes.
  virtual void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) = 0;

  // Gives the space of erased entries back, in the background.
  virtual void reclaim(KeySpan span) = 0;

  virtual std::uint64_t approximate_bytes() const = 0;
};

}  // namespace gyre
