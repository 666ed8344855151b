#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ring/ids.hpp"
#include "ring/token.hpp"

// A record's key on disk is: 'd', keyspace generation, token, the partition's length and name, and
// the row's name. So a token range is one contiguous span, and a partition's records are adjacent.
// Its head comes last, so that whoever copies a span has the rows by the time it meets their head.
namespace gyre {

// The keys from `begin` up to but excluding `end`.
struct KeySpan {
  std::string begin;
  std::string end;
  GYRE_FIELDS(begin, end)

  bool empty() const { return begin >= end; }
  bool contains(std::string_view key) const { return begin <= key && key < end; }
  bool covers(const KeySpan& other) const { return begin <= other.begin && other.end <= end; }
  bool overlaps(const KeySpan& other) const { return begin < other.end && other.begin < end; }
  bool operator==(const KeySpan&) const = default;
};

KeySpan intersection(const KeySpan& a, const KeySpan& b);

// The lowest key above `key`.
std::string key_after(std::string_view key);

// The shortest key above `below` and up to `limit` that still has a whole token.
std::string shortest_cut(std::string_view below, std::string_view limit);

KeySpan span_of(Generation keyspace, TokenRange range = {Token{}, kLastToken});
KeySpan span_of_all_data();

// The least span of whole tokens, and so of whole partitions, that has the records of `span`.
KeySpan whole_tokens(const KeySpan& span);

// Of a record's key, or of any other key within a keyspace's span.
Token token_at(std::string_view key);

// How much of the ring a span of one keyspace takes.
double fraction_of(const KeySpan& span);

// Cuts a span of one keyspace at evenly spaced tokens. One too narrow for that stays whole.
std::vector<KeySpan> split(const KeySpan& span, std::size_t parts);

bool is_row_name(std::string_view name);
bool is_record_key(std::string_view key);
bool is_head_key(std::string_view key);

// A record's key can do without its token where that follows from its partition's name. Each
// changes `key` and returns true, or else cannot.
bool drop_token(std::string& key);
bool restore_token(std::string& key);

// Names a partition of a keyspace.
class PartitionKey {
 public:
  PartitionKey() = default;
  PartitionKey(Generation keyspace, std::string_view partition);

  // The partition that a record belongs to. Empty if `record_key` is not a record's.
  static std::optional<PartitionKey> of_record(std::string_view record_key);

  Generation keyspace() const;
  Token token() const;
  std::string_view name() const;
  KeySpan rows() const;

  std::string_view head_key() const { return {head_key_.data(), head_key_.size()}; }
  std::string row_key(std::string_view name) const;

  // `record_key` must belong to this partition and not be its head's.
  std::string_view row_name(std::string_view record_key) const;

  bool well_formed() const;
  bool operator==(const PartitionKey& other) const { return head_key() == other.head_key(); }
  GYRE_FIELDS(head_key_)

 private:
  absl::InlinedVector<char, 48> head_key_;  // A write copies it about ten times.
};

}  // namespace gyre
