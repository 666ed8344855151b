#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "ring/support/callback.hpp"
#include "storage/keys.hpp"

namespace gyre {

struct Edit {
  std::string key;
  std::optional<std::string> value;  // None erases.
};

// Keys to read, and then what was found.
struct Lookup {
  std::vector<std::string> keys;
  std::size_t value_prefix = std::string::npos;  // Only so much of each value is wanted.
  std::size_t budget = std::numeric_limits<std::size_t>::max();

  // One for each key, unless the values' bytes passed the budget: then fewer.
  std::vector<std::optional<std::string>> values;

  // Fills `values` from `get`, which maps a key to its optional value.
  template <typename Get>
  void fill(Get get) {
    std::size_t bytes = 0;
    for (const auto& key : keys) {
      std::optional<std::string> value = get(key);
      if (value && value->size() > value_prefix) value = value->substr(0, value_prefix);
      bytes += value ? value->size() : 0;
      if (bytes > budget) return;
      values.push_back(std::move(value));
    }
  }
};

// Consecutive entries of a span, from one snapshot.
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

// An ordered map of bytes that survives power loss. Event-loop thread only. Each `done` runs later,
// on that thread. Reads see every write that was done when they were asked for, and nothing that
// a power cut could take back. Damaged data is an error, never an answer.
class Disk {
 public:
  virtual ~Disk() = default;

  // Applies all of `edits`, in order, or none; one call at a time. After an error they may or may
  // not be present, and no further write may be tried.
  virtual void write(std::vector<Edit> edits, Callback<DiskError> done) = 0;

  virtual void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) = 0;

  // Stops after the entry that passes `budget` bytes.
  virtual void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) = 0;

  // Gives the space of erased entries back, in the background.
  virtual void reclaim(KeySpan span) = 0;

  virtual std::uint64_t approximate_bytes() const = 0;
};

}  // namespace gyre
