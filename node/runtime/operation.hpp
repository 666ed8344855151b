#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ring/support/time.hpp"

// The seam between what commands mean and how they are replicated.
namespace gyre {

// One partition as an operation sees it: a small value in its head, and rows. Reads see earlier
// writes. A returned view is valid until the next write to that value or row.
class PartitionView {
 public:
  virtual ~PartitionView() = default;

  // The cluster's time, fixed for the whole batch.
  virtual WallTime now() const = 0;

  // Travels with every round on the partition, so it should stay small.
  virtual std::optional<std::string_view> value() const = 0;
  virtual void set_value(std::optional<std::string> value) = 0;

  // A row that has not been fetched reads as absent; this run is then thrown away, and repeated
  // with every row that it asked for. So touch all the rows you need, and survive their absence.
  // Row names are not empty and do not begin with the byte 0xFF. `likely_bytes` is for timing.
  virtual std::optional<std::string_view> row(std::string_view name, std::size_t likely_bytes) = 0;
  virtual void set_row(std::string_view name, std::optional<std::string> content) = 0;

  // 64 random bits. Each run of an operation gets the same series, and so wants the same rows.
  virtual std::uint64_t random_number() = 0;
};

enum class Outcome : std::uint8_t {
  done,         // Took effect exactly once.
  not_applied,  // Certainly had no effect, and may succeed later.
  unknown,      // May have taken effect, or may yet.
  rejected,     // Had no effect, and would be refused again.
};

// What an operation is expected to do. Any may still delete, such as a key that it finds expired.
enum class Effect : std::uint8_t {
  reads,
  watches,  // Reads. With an empty result it ends only when the partition may have changed.
  frees,    // Deletes, so it may run on a full disk.
  grows,    // Any other write.
  settles,  // Nothing, but its round must store one head on all replicas that answer.
};

inline constexpr Duration kLongestWatch = 1s;

// A step that reads and changes one partition atomically.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual Effect effect() const = 0;

  // The bytes that it carries, for batch limits and its deadline.
  virtual std::size_t size() const = 0;

  // A watch ends after this long, or after kLongestWatch, since word of a change may be lost.
  virtual Duration patience() const { return kLongestWatch; }

  // Adds the rows that it is sure to read, which saves a round trip.
  virtual void name_rows(std::vector<std::string>& names) const = 0;

  // Returns the result. May run many times, so it must change nothing but `partition`.
  virtual std::string execute(PartitionView& partition) const = 0;

  // Says that it will be run on another thread than the one that made it, and finishes it.
  virtual void leave_thread() {}

  // Called once, never from within submit(): with the result of the run that counted if `done`,
  // else with the cause.
  virtual void finish(Outcome outcome, std::string result) = 0;
};

}  // namespace gyre
