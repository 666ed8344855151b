#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "node/repair/inspection.hpp"
#include "node/wire/sync_messages.hpp"

namespace gyre {

// What a scan found in a span.
struct Tally {
  Summary summary;
  std::uint64_t bytes = 0;
  Due due;

  void add(const Tally& other) {
    summary.digest += other.summary.digest;
    summary.records += other.summary.records;
    bytes += other.bytes;
    due.add(other.due);
  }
};

struct Leaf {
  std::string end;
  Tally tally;
  Instant scanned;
  ReplicaMask compared_among = 0;
};

// When a leaf needs no audit.
struct Standard {
  Instant scanned_since;
  ReplicaMask compared_among = 0;
  Deadline deadline;
};

// The bottom of this node's hash tree: tallies of spans that no write has touched since they were
// scanned. The levels above are sums, made when asked for. In the gaps, nothing is known.
class Leaves {
 public:
  // Null if `key` lies in a gap. The pair's key is where the leaf begins.
  std::pair<const std::string, Leaf>* find(std::string_view key);

  // Where the gap that `span` begins in ends, at the latest with it.
  const std::string& end_of_gap(const KeySpan& span) const;

  // Ignored if it would overlap another.
  void add(std::string begin, Leaf leaf);

  void drop(std::string_view key);
  void drop(const KeySpan& span);

  // Joins neighbours in `span` that are alike, up to `most_bytes`.
  void coalesce(const KeySpan& span, std::uint64_t most_bytes);

  // Of the leaves that lie wholly in `span`.
  Summary sum(const KeySpan& span) const;
  void mark_compared(const KeySpan& span, ReplicaMask among);

  void mark_uncompared(const KeySpan& span);

  struct Owed {
    KeySpan span;  // Empty if there is none.
    std::uint64_t bytes_before = 0;
    bool only_old = true;  // Nothing is wrong with its leaves but their age.
  };

  // The first run of gaps, and of leaves short of the standard, in `span`.
  Owed first_owed(const KeySpan& span, const Standard& standard);

 private:
  using Map = std::map<std::string, Leaf, std::less<>>;

  Map::iterator first_ending_after(std::string_view key);

  Map leaves_;
};

}  // namespace gyre
