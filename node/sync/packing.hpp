#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "node/wire/sync_messages.hpp"

// How a page carries its records, and shows that they arrived as they were read. Each record leaves
// out what follows from the rest of it or from the one before, so that a small key costs little
// more than its name and value.
namespace gyre {

struct KeyedView {
  std::string_view key;
  RecordView record;
};

// A list's digest is the sum of its records'.
std::uint64_t digest_of(std::string_view key, const Ballot& version);

// Of KeyedRecord or KeyedView.
template <typename Keyed>
Summary summary_of(const std::vector<Keyed>& records) {
  Summary summary{.records = records.size()};
  for (const auto& [key, record] : records) summary.digest += digest_of(key, record.version);
  return summary;
}

// Puts `records`, which ascend, into a page that is otherwise complete.
void pack(const std::vector<KeyedView>& records, Page& page);

// `page` may hold anything. Empty unless it is as pack() left it.
std::optional<std::vector<KeyedRecord>> unpack(const Page& page);

}  // namespace gyre
