#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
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

enum class Room : std::uint8_t {
  ample,
  low,   // Data should not grow, but small writes still succeed.
  none,  // An append is waiting for space.
};

// How many more bytes may be journaled.
struct Headroom {
  static constexpr auto kUnlimited = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t growth = kUnlimited;   // As new data, leaving the room to delete it again.
  std::uint64_t rewrite = kUnlimited;  // In place of old data, leaving the room to compact.
  std::uint64_t segment = kUnlimited;  // In one segment of the journal.
};

// Damage has taken entries of `span`: until they are written again, any may be missing or back at
// an older value, even one that was erased.
struct Loss {
  std::uint64_t number = 0;  // Tells it from the others outstanding.
  KeySpan span;
  std::string cause;  // For the operator: the file, and what was wrong with it.
  GYRE_FIELDS(number, span, cause)
};

// Keys that begin with this are few and small, and survive any one damaged file.
inline constexpr std::string_view kNotePrefix = "n/";

inline bool is_note(std::string_view key) {
  return key.starts_with(kNotePrefix);
}

// Holds every key that is ever written.
inline KeySpan span_of_everything() {
  return {"", "\xFF"};
}

// A longer segment costs disk space (two are kept) and time to restart. It saves compaction.
inline constexpr std::size_t kDefaultSegmentBytes = std::size_t{512} << 20U;

// A journal, which makes writes durable quickly, and ordered tables, which take them in later and
// in bulk. Reads and scans see everything whose append was done before them, but for the losses,
// and any part of later appends.
//
// Event-loop thread only. Each `done` runs later, on that thread. Lack of space is no error: the
// write waits for it. Nor is damage: it becomes a Loss, and damaged bytes are never an answer.
// After an error no further write may be tried. Keys that begin with # are its own.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual void limit_segments(std::size_t bytes) = 0;

  // Adds to the journal; one call at a time. Success survives power loss. Otherwise all of the
  // group or none of it is there. It keeps to the pace of the tables. The group may change once
  // `done` runs.
  virtual void append(std::shared_ptr<const Group> group, Callback<DiskError> done) = 0;

  // Has the tables take in all that is appended so far, sooner than they would unasked. After
  // `done`, no opening reads that part of the journal.
  virtual void absorb(Callback<DiskError> done) = 0;

  virtual void read(std::vector<Lookup> lookups, Callback<DiskError, std::vector<Lookup>> done) = 0;

  // Stops after the entry that passes `budget` bytes.
  virtual void scan(KeySpan span, std::size_t budget, Callback<DiskError, ScanPage> done) = 0;

  // Gives back the space of entries erased so far, and of the journal, in the background.
  // `done` runs when the space is back. Its error is for the operator alone: writing may go on.
  virtual void reclaim(KeySpan span, Callback<DiskError> done) = 0;

  // `on_loss` hears at once of each outstanding loss, and of a new one before any read or scan that
  // it affects is done. A loss is reported again at every opening, until it is forgotten.
  virtual void watch_losses(Callback<const Loss&> on_loss) = 0;

  // A power cut soon after may undo this.
  virtual void forget_loss(std::uint64_t number) = 0;

  // `on_stall` hears the cause, several times a second, while writes or tables wait for space.
  virtual void watch_stalls(Callback<const std::string&> on_stall) = 0;

  virtual Room room() const = 0;
  virtual Headroom headroom() const = 0;

  // The tables take in writes more slowly than they come.
  virtual bool lagging() const = 0;

  // What the writes that the tables lack take of memory, and of journal far beyond its limit.
  virtual std::uint64_t arrears() const = 0;

  virtual std::uint64_t approximate_bytes() const = 0;
};

}  // namespace gyre
