#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "node/wire/request_id.hpp"
#include "storage/keys.hpp"
#include "storage/record.hpp"

// What replicas say to each other in the background, to hand data over and to repair it.
namespace gyre {

// In one message.
inline constexpr std::size_t kMostNamedRecords = 8192;

inline bool are_ascending_keys(const std::vector<std::string>& keys) {
  return keys.size() <= kMostNamedRecords &&
         std::adjacent_find(keys.begin(), keys.end(), std::greater_equal<>()) == keys.end();
}

// The records of a span or, if there are `keys`, only those.
struct Selection {
  KeySpan span;
  std::vector<std::string> keys;
  GYRE_FIELDS(span, keys)

  // `keys` ascend, and are not none.
  static Selection of(std::vector<std::string> keys) {
    KeySpan span{keys.front(), key_after(keys.back())};
    return {std::move(span), std::move(keys)};
  }

  bool well_formed() const {
    return !span.empty() && are_ascending_keys(keys) &&
           (keys.empty() || (span.contains(keys.front()) && span.contains(keys.back())));
  }
};

// Of the keys and versions in a span. Those of adjacent spans add up to that of their union.
struct Summary {
  std::uint64_t digest = 0;
  std::uint64_t records = 0;
  GYRE_FIELDS(digest, records)

  bool operator==(const Summary&) const = default;
};

// Of stored records. A page is installed in one loop turn, so a large one shows in clients'
// latency.
inline constexpr std::uint32_t kUsualPageBytes = std::uint32_t{128} << 10U;
inline constexpr std::uint32_t kMostPageBytes = std::uint32_t{512} << 10U;

// Answered by the first Page of the selection.
struct Fetch {
  enum class Purpose : std::uint8_t {
    copy,
    mend,       // Copy, after promising `ballot` for every partition.
    list,       // Versions only.
    confirm,    // List, for a purge that was begun at `ballot`.
    hand_over,  // Copy, within the stream limit.
  };

  Purpose purpose = Purpose::copy;
  Selection selection;
  Ballot ballot;
  std::optional<Summary> expected;
  std::uint32_t page_bytes = kUsualPageBytes;  // The page ends after the record that passes this.
  GYRE_FIELDS(purpose, selection, ballot, expected, page_bytes)

  bool well_formed() const { return page_bytes <= kMostPageBytes; }
};

struct KeyedRecord {
  std::string key;
  Record record;
  GYRE_FIELDS(key, record)
};

struct Page {
  enum class Kind : std::uint8_t {
    records,
    same,     // As expected, so no records follow.
    damaged,  // Nothing can be said of the keys before `end`, which may lie past the span.
    later,    // The sender is at its stream limit.
  };

  Kind kind = Kind::records;
  // As node/sync/packing.hpp has them. Where others were expected, heads come without body, unless
  // it is for a mend.
  std::string records;
  std::string end;
  Ballot purge_floor;
  Ballot purge_promise;
  Summary summary;             // Of the records.
  std::uint64_t checksum = 0;  // Of their bodies, and of all above.
  std::uint16_t retry_ms = 0;  // If it is for later.
  GYRE_FIELDS(kind, records, end, purge_floor, purge_promise, summary, checksum, retry_ms)

  // About what it takes on the wire.
  std::size_t bytes() const { return records.size() + end.size() + 64; }
};

// Answered by Sizes.
struct Measure {};

// The keyspaces of which a replica has any record. For the others, this is an empty page of every
// range that it holds.
struct Sizes {
  struct Entry {
    Generation keyspace{};
    std::uint64_t bytes = 0;  // An estimate for one copy of all of it.
    GYRE_FIELDS(keyspace, bytes)
  };

  std::vector<Entry> used;
  Ballot purge_floor;
  GYRE_FIELDS(used, purge_floor)
};

inline constexpr std::uint32_t kTreeFanout = 8;

// A bit for each replica of a zone, in the zone's order.
using ReplicaMask = std::uint64_t;

// An auditor has this in a span, and will not rest until these replicas agree on the span. So one
// that has the same need not audit it.
struct Pledge {
  Summary summary;
  ReplicaMask among = 0;
  GYRE_FIELDS(summary, among)
};

// Answered by the Summaries of the span, whole or split.
struct Summarize {
  KeySpan span;
  std::uint32_t parts = 1;
  std::uint32_t max_age_ms = 0;  // What was last read from the disk before that is read again.
  std::optional<Pledge> pledge;
  GYRE_FIELDS(span, parts, max_age_ms, pledge)

  bool well_formed() const { return !span.empty() && parts >= 1 && parts <= kTreeFanout; }
};

struct Summaries {
  std::vector<Summary> parts;
  GYRE_FIELDS(parts)
};

// The receiver may be behind on these records. Done once it has synced them.
struct Hint {
  std::vector<std::string> keys;
  bool deletions = false;  // All were tombstones just now, so a low disk should take them too.
  GYRE_FIELDS(keys, deletions)

  bool well_formed() const { return are_ascending_keys(keys); }
};

// Every replica has had exactly these tombstones, and `ballot` was drawn after all had said so.
struct Purge {
  Ballot ballot;
  std::vector<KeyedRecord> tombstones;
  GYRE_FIELDS(ballot, tombstones)

  bool well_formed() const { return tombstones.size() <= kMostNamedRecords; }
};

// Answered by a KeyList. The span lies within one keyspace and one replica set.
struct ListKeys {
  KeySpan span;
  std::uint32_t most = 1;
  std::int64_t now_us = 0;  // The cluster's time, so that all replicas find the same keys expired.
  GYRE_FIELDS(span, most, now_us)

  bool well_formed() const { return !span.empty() && most >= 1 && most <= kMostNamedRecords; }
};

// A replica's heads and key rows, without their values.
struct KeyList {
  struct Item {
    std::string key;  // The record's.
    Ballot version;
    std::string type;      // Empty unless the record holds a key that has not expired.
    bool carried = false;  // It is a row change in a head, which may never be chosen.
    GYRE_FIELDS(key, version, type, carried)

    bool well_formed() const { return is_record_key(key); }
    bool operator==(const Item&) const = default;
  };

  std::vector<Item> items;  // Ascending.
  std::string end;          // The list covers the span up to this key.
  bool steady = false;      // Heads and rows are as of one moment.
  GYRE_FIELDS(items, end, steady)
};

struct Done {};
struct Declined {};

// In each of these variants, an alternative's index is its tag on the wire: only append.
using SyncRequest = std::variant<Fetch, Summarize, Hint, Purge, Measure, ListKeys>;
using SyncReply = std::variant<Declined, Done, Page, Summaries, Sizes, KeyList>;

// Declined in any other epoch.
struct SyncCall {
  RequestId id;
  Epoch epoch = 0;
  SyncRequest request;
  GYRE_FIELDS(id, epoch, request)
};

struct SyncAnswer {
  RequestId id;
  SyncReply reply;
  GYRE_FIELDS(id, reply)
};

using SyncMessage = std::variant<SyncCall, SyncAnswer>;

}  // namespace gyre
