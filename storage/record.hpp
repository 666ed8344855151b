#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ring/ids.hpp"

namespace gyre {

// The first byte of every stored value.
inline constexpr char kDataFormat = 1;

// Far beyond any clock, and far from overflowing.
inline constexpr std::uint64_t kMostCounter = std::uint64_t{1} << 62U;

// Orders attempts to decide something. No two attempts share one: `boot` tells apart a node's
// attempts before and after a restart. All zeros is lower than any real ballot.
struct Ballot {
  Epoch epoch = 0;
  std::uint64_t counter = 0;
  MemberNumber node{};
  std::uint32_t boot = 0;
  GYRE_FIELDS(epoch, counter, node, boot)

  bool well_formed() const { return counter < kMostCounter; }
  auto operator<=>(const Ballot&) const = default;
};

// A partition's head or one of its rows. One never written has version zero and no body; a deleted
// row keeps its version.
struct Record {
  Ballot version;
  std::optional<std::string> body;
  GYRE_FIELDS(version, body)

  std::size_t size() const { return body ? body->size() : 0; }
  bool operator==(const Record&) const = default;
};

// A record whose body is kept elsewhere.
struct RecordView {
  Ballot version;
  std::optional<std::string_view> body;
};

// A stored record's version lies in this many leading bytes, which decode on their own.
inline constexpr std::size_t kRecordHeaderBytes = 22;

void append_record(std::string& bytes, const Record& record);
std::string encode_record(const Record& record);

// Empty if the bytes are not a record of this format.
std::optional<RecordView> view_record(std::string_view bytes);
std::optional<Record> decode_record(std::string_view bytes);

}  // namespace gyre
