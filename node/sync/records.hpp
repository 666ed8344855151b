#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "node/wire/sync_messages.hpp"

// Lists of records, as replicas compare and exchange them.
namespace gyre {

// Of keys and versions. A list's digest is the sum of its records'.
std::uint64_t digest_of(std::string_view key, const Ballot& version);
std::uint64_t digest_of(const std::vector<KeyedRecord>& records);

// One key, as several replicas have it.
struct Finding {
  std::string key;
  Record record;                 // The highest.
  std::vector<Ballot> versions;  // In each page; zero where it is absent.

  bool unanimous() const;
};

// Lines up the pages' records in `span`. A page that is the same stands for the first.
std::vector<Finding> line_up(std::vector<Page> pages, const KeySpan& span);

// How far all the pages reach. Empty unless each is whole, and covers some of `span` and no more.
std::optional<std::string> common_end(const std::vector<Page>& pages, const KeySpan& span);

// Neighbouring items of one partition, so that one visit can serve them all.
template <typename Item>
struct PartitionItems {
  PartitionKey partition;
  std::vector<Item> rows;
  std::optional<Item> head;

  std::vector<std::string> row_names() const {
    std::vector<std::string> names;
    names.reserve(rows.size());
    for (const auto& row : rows) names.emplace_back(partition.row_name(row.key));
    return names;
  }
};

// Leaves out items whose `key` is not a record's.
template <typename Item>
std::vector<PartitionItems<Item>> by_partition(std::vector<Item> items) {
  std::vector<PartitionItems<Item>> groups;
  for (auto& item : items) {
    auto partition = PartitionKey::of_record(item.key);
    if (!partition) continue;
    if (groups.empty() || groups.back().partition != *partition) {
      groups.push_back({std::move(*partition)});
    }
    if (item.key == groups.back().partition.head_key()) {
      groups.back().head = std::move(item);
    } else {
      groups.back().rows.push_back(std::move(item));
    }
  }
  return groups;
}

}  // namespace gyre
