#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ring/support/random.hpp"
#include "storage/disk.hpp"

namespace gyre {

// What survives a power cut: the tables with the whole journal applied.
using Platter = std::map<std::string, std::string, std::less<>>;

// When a disk finds out that it is damaged.
enum class Notice : std::uint8_t {
  at_once,
  when_read,  // By the first read or scan of the span, or by the scrub a few seconds later.
};

// A machine's storage device. It outlives each run's SimDisk.
struct Drive {
  struct Damage {
    enum class State : std::uint8_t { hidden, reported, forgotten };
    Loss loss;
    State state = State::hidden;  // A forgotten one stays until no power cut can bring it back.
  };

  struct Counts {
    std::uint64_t scans = 0;
    std::uint64_t scanned_bytes = 0;
    std::uint64_t reclaims = 0;
  };

  // What a SimDisk keeps its data in. The notes are in the tables.
  struct Files {
    Platter tables;
    std::array<std::string, 2> journal;
    std::uint64_t checkpoint = 1;

    std::string& segment(std::uint64_t number) { return journal[number % journal.size()]; }
  };

  Files files;
  Platter platter;  // What the files should hold. Tests may alter it: the next run then has that.
  Room room = Room::ample;
  Headroom headroom;
  std::vector<Damage> damages;
  Counts counts;
  std::function<void(const Edit&)> on_edit;  // As it reaches the platter. May be empty.

  void write(const Group& group, std::uint64_t segment, Random& random);

  // Makes the files hold the platter, if that was altered from outside.
  void adopt_alterations();

  // As damage(), for the tables alone. What is still in the journal is written to them again.
  void damage_tables(const KeySpan& span, Random& random);

  // Leaves each entry of `span` in `entries` as it is, removes it, or puts back a value that it
  // once had, and records the loss. Notes are spared.
  void damage(Platter& entries, const KeySpan& span, Notice notice, Random& random);

 private:
  std::map<std::string, std::vector<std::string>, std::less<>> former_values_;
  std::uint64_t losses_ = 0;
  std::uint64_t digest_ = 0;  // Of the platter, but for alterations.
};

// Returns the value that the key had.
std::optional<std::string> apply_edit(const Edit& edit, Platter& entries);

}  // namespace gyre
